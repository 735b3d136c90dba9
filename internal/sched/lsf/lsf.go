// Package lsf recognises LSF. Inside a job, berth uses only the node that it is started on.
package lsf

import (
	"cmp"
	"context"
	"path/filepath"

	"berth/internal/environ"
	"berth/internal/proc"
	"berth/internal/sched"
	"berth/internal/sched/local"
	"berth/internal/shell"
)

// Scheduler is LSF as seen from Env.
type Scheduler struct{ Env environ.Env }

// Name implements [sched.Scheduler].
func (Scheduler) Name() string { return "lsf" }

// Presence implements [sched.Scheduler].
func (s Scheduler) Presence() sched.Presence {
	switch config := filepath.Join(cmp.Or(s.Env.Get("LSF_ENVDIR"), "/etc"), "lsf.conf"); {
	case s.Env.Get("LSB_JOBID") != "":
		return sched.InJob
	case proc.Which(s.Env, "bsub") != "" && sched.IsFile(config):
		return sched.SetUp
	}
	return sched.Absent
}

// Allocation implements [sched.Scheduler].
func (s Scheduler) Allocation(context.Context) (*sched.Allocation, error) {
	a := local.ThisMachine(s.Name(), s.Env.Get("LSB_JOBID"), s.Env)
	if index := s.Env.Get("LSB_JOBINDEX"); index != "0" { // as it is outside arrays
		a.Element = index
	}
	a.Warnings = []string{"in an LSF job berth uses only this node, with every GPU that it can see; name more nodes with --hosts"}
	return a, nil
}

// JobLife implements [sched.Scheduler].
func (Scheduler) JobLife(context.Context, string) proc.Life { return proc.Unknown }

// SubmitLine implements [sched.Scheduler].
func (Scheduler) SubmitLine(line string) string {
	return "bsub -n 4 -R 'span[hosts=1]' -gpu num=4:j_exclusive=yes -W 1:00 -o berth-%J.out " + shell.Quote("exec "+line)
}
