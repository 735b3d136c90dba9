// Package local is the scheduler of a machine that has none.
package local

import (
	"context"

	"berth/internal/environ"
	"berth/internal/proc"
	"berth/internal/sched"
)

// Scheduler gives this machine to whoever asks.
type Scheduler struct{ Env environ.Env }

// Name implements [sched.Scheduler].
func (Scheduler) Name() string { return "local" }

// Presence implements [sched.Scheduler]. One is always inside this machine.
func (Scheduler) Presence() sched.Presence { return sched.InJob }

// Allocation implements [sched.Scheduler].
func (s Scheduler) Allocation(context.Context) (*sched.Allocation, error) {
	return ThisMachine(s.Name(), "", s.Env), nil
}

// JobLife implements [sched.Scheduler].
func (Scheduler) JobLife(context.Context, string) proc.Life { return proc.Unknown }

// SubmitLine implements [sched.Scheduler].
func (Scheduler) SubmitLine(line string) string { return line }

// ThisMachine is an allocation of whatever this process may use.
func ThisMachine(scheduler, jobID string, env environ.Env) *sched.Allocation {
	host := sched.ThisHost()
	return &sched.Allocation{Scheduler: scheduler, JobID: jobID, Nodes: []sched.Node{{Name: host}}, Here: host, Env: env, Unlimited: jobID == ""}
}
