// Package pbs recognises PBS. Inside a job, berth uses only the node that it is started on.
package pbs

import (
	"cmp"
	"context"

	"berth/internal/environ"
	"berth/internal/proc"
	"berth/internal/sched"
	"berth/internal/sched/local"
	"berth/internal/shell"
)

// Scheduler is PBS as seen from Env.
type Scheduler struct{ Env environ.Env }

// Name implements [sched.Scheduler].
func (Scheduler) Name() string { return "pbs" }

// Presence implements [sched.Scheduler].
func (s Scheduler) Presence() sched.Presence {
	switch {
	case s.Env.Get("PBS_JOBID") != "" && s.Env.Get("PBS_NODEFILE") != "": // Slurm can imitate the first
		return sched.InJob
	case proc.Which(s.Env, "qsub") != "" && sched.IsFile(cmp.Or(s.Env.Get("PBS_CONF_FILE"), "/etc/pbs.conf")):
		return sched.SetUp
	}
	return sched.Absent
}

// Allocation implements [sched.Scheduler].
func (s Scheduler) Allocation(context.Context) (*sched.Allocation, error) {
	a := local.ThisMachine(s.Name(), s.Env.Get("PBS_JOBID"), s.Env)
	a.Element = cmp.Or(s.Env.Get("PBS_ARRAY_INDEX"), s.Env.Get("PBS_ARRAYID"))
	a.Warnings = []string{"in a PBS job berth uses only this node, with every GPU that it can see; name more nodes with --hosts"}
	return a, nil
}

// JobLife implements [sched.Scheduler].
func (Scheduler) JobLife(context.Context, string) proc.Life { return proc.Unknown }

// SubmitLine implements [sched.Scheduler].
func (Scheduler) SubmitLine(line string) string {
	return "echo " + shell.Quote(`cd "$PBS_O_WORKDIR" && exec `+line) + " | qsub -V -l select=1:ngpus=4,walltime=1:00:00"
}
