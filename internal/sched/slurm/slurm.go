// Package slurm finds a Slurm job's allocation, and starts one agent on each of its nodes.
package slurm

import (
	"context"
	"path/filepath"
	"slices"
	"strings"

	"berth/internal/environ"
	"berth/internal/proc"
	"berth/internal/sched"
	"berth/internal/shell"
)

// Scheduler is Slurm as seen from Env.
type Scheduler struct{ Env environ.Env }

// Name implements [sched.Scheduler].
func (Scheduler) Name() string { return "slurm" }

// Presence implements [sched.Scheduler].
func (s Scheduler) Presence() sched.Presence {
	if s.Env.Get("SLURM_JOB_ID") != "" {
		return sched.InJob
	}
	sbatch, err := filepath.EvalSymlinks(proc.Which(s.Env, "sbatch"))
	if err != nil || !filepath.IsAbs(sbatch) {
		return sched.Absent
	}
	configs := []string{
		"/etc/slurm/slurm.conf", "/etc/slurm-llnl/slurm.conf", "/run/slurm/conf/slurm.conf",
		filepath.Join(sbatch, "../../etc/slurm.conf"), // a build with a prefix of its own
	}
	if named := s.Env.Get("SLURM_CONF"); named != "" {
		configs = []string{named}
	}
	if s.Env.Get("SLURM_CONF_SERVER") != "" || slices.ContainsFunc(configs, sched.IsFile) {
		return sched.SetUp
	}
	return sched.Absent
}

// JobLife implements [sched.Scheduler].
func (s Scheduler) JobLife(ctx context.Context, id string) proc.Life {
	// Variables such as SQUEUE_PARTITION would hide the job.
	out, err := sched.Query(ctx, s.Env.Without("SQUEUE_*"), "squeue", "--noheader", "--states=all", "--format=%A %T", "--jobs="+id)
	if err != nil {
		if strings.Contains(err.Error(), "Invalid job id") { // it ended long enough ago to be forgotten
			return proc.Dead
		}
		return proc.Unknown
	}
	for line := range strings.Lines(out) {
		if state, ok := strings.CutPrefix(strings.TrimSpace(line), id+" "); ok {
			return lifeOf(state)
		}
	}
	return proc.Unknown
}

func lifeOf(state string) proc.Life {
	switch state {
	case "RUNNING", "SUSPENDED", "STOPPED", "COMPLETING", "SIGNALING", "RESIZING":
		return proc.Alive
	case "COMPLETED", "FAILED", "CANCELLED", "TIMEOUT", "NODE_FAIL", "PREEMPTED", "OUT_OF_MEMORY", "DEADLINE", "BOOT_FAIL",
		"PENDING", "REQUEUED", "REQUEUE_HOLD", "SPECIAL_EXIT":
		return proc.Dead
	}
	return proc.Unknown
}

// SubmitLine implements [sched.Scheduler].
func (Scheduler) SubmitLine(line string) string {
	return "sbatch --nodes=1 --gpus-per-node=4 --cpus-per-gpu=4 --time=1:00:00 --wrap " + shell.Quote("exec "+line)
}
