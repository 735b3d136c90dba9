// Package local is the scheduler of a machine that has none.
//
// There is no daemon. Each job has a detached runner of its own, which waits its turn for GPUs, runs the script,
// keeps the time limit, and appends what happens to a file. The runners agree through locks that only this host
// ever takes, and that the kernel gives back if one is killed.
package local

import (
	"context"

	"berth/internal/environ"
	"berth/internal/proc"
	"berth/internal/sched"
)

// Scheduler gives this machine to whoever asks.
type Scheduler struct {
	Env environ.Env
	// Dir holds this host's jobs, and Runner is the command that serves one, given its folder.
	Dir    string
	Runner []string
}

// The variables of a job.
const (
	idVariable    = "BERTH_JOB_ID"
	indexVariable = "BERTH_ARRAY_INDEX"
	poolVariable  = "BERTH_JOB_POOL" // the submitter's selection of GPUs, for the jobs that this one submits
)

// Name implements [sched.Scheduler].
func (Scheduler) Name() string { return "local" }

// Presence implements [sched.Scheduler]. One is always inside this machine.
func (Scheduler) Presence() sched.Presence { return sched.InJob }

// Allocation implements [sched.Scheduler].
func (s Scheduler) Allocation(context.Context) (*sched.Allocation, error) {
	a := ThisMachine(s.Name(), s.Env.Get(idVariable), s.Env)
	if a.JobID != "" {
		a.Element, a.Unlimited = s.Env.Get(indexVariable), !s.Env.Has(sched.EndVariable)
	}
	return a, nil
}

// JobLife implements [sched.Scheduler]. The job may be another host's, and on this one the claim's process tells.
func (Scheduler) JobLife(context.Context, string) proc.Life { return proc.Unknown }

// ThisMachine is an allocation of whatever this process may use.
func ThisMachine(scheduler, jobID string, env environ.Env) *sched.Allocation {
	host := sched.ThisHost()
	return &sched.Allocation{Scheduler: scheduler, JobID: jobID, Nodes: []sched.Node{{Name: host}}, Here: host, Env: env, Parallel: sched.Parallel{Env: env}, Unlimited: jobID == ""}
}
