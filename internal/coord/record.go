package coord

import (
	"math"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"

	"berth/internal/bind"
	"berth/internal/diag"
	"berth/internal/journal"
	"berth/internal/wire"
)

// Joining is the journal's record of an agent that is ready.
func (a *Agent) Joining() journal.Event {
	cpus, _ := a.Where(bind.Slot{})
	return journal.Event{Kind: journal.Join, Node: a.Name, GPUs: a.IDs(a.AllGPUs()), CPUs: cpus, Mem: int64(a.Mem), Processes: a.Processes}
}

// Finishing is the journal's record of a result.
func Finishing(r *wire.Result) journal.Event {
	e := journal.Event{
		Kind: journal.Finish, Task: r.Key.Task, Attempt: r.Key.Attempt, State: journal.Failed,
		Exit: &r.Exit, Wall: math.Round(r.Wall.Seconds()*1e4) / 1e4, Output: r.Output, Tail: r.Tail,
	}
	switch {
	case r.Succeeded():
		e.State = journal.Succeeded
	case r.Stopped:
		e.State, e.Reason = journal.Unfinished, "stopped"
	default:
		e.Reason = HowEnded(r.Exit, syscall.Signal(r.Signal))
	}
	return e
}

// HowEnded words an exit code, or the signal behind it if that is not 0.
func HowEnded(code int, signal syscall.Signal) string {
	switch name := unix.SignalName(signal); {
	case signal == 0:
		return "exit code " + strconv.Itoa(code)
	case name == "":
		return "killed by signal " + strconv.Itoa(int(signal))
	default:
		return "killed by " + name
	}
}

// CannotRecord explains an error of the journal's.
func CannotRecord(err error) error {
	return diag.Errorf("cannot write the journal: %w", err).Hint("make room on that file system or in your quota, and resume")
}
