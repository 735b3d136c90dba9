package agent

import (
	"errors"
	"fmt"
	"os"
	"sync"
	"syscall"
	"time"

	"berth/internal/output"
	"berth/internal/proc"
	"berth/internal/wire"
)

// linger is how long what a process leaves behind may take to end by itself, as the tee in
// `prog > >(tee log)` will.
const linger = time.Second

var devNull = sync.OnceValues(func() (*os.File, error) { return os.Open(os.DevNull) })

// run takes one process from its start to its result.
func (a *agent) run(spec *wire.Spec) {
	result := &wire.Result{Key: spec.Key}
	began := time.Now()
	capture := a.newCapture(spec)
	if err := a.execute(spec, capture, result); err != nil {
		capture.write(output.Stderr, fmt.Appendf(nil, "berth: cannot run %s: %v\n", spec.Argv[0], err))
		result.Exit = proc.FailureCode(err)
	}
	result.Wall = time.Since(began)
	capture.drain()
	a.conn.Send(wire.Message{Freed: &wire.Freed{Key: spec.Key, Failed: !result.Succeeded()}})
	a.results.add(result, capture)
}

// execute returns once the process and all its descendants have ended, or with an error if it never
// started.
func (a *agent) execute(spec *wire.Spec, capture *capture, result *wire.Result) error {
	if a.stopping.Err() != nil || capture.err != nil {
		result.Stopped = true
		return nil
	}
	if spec.Member != nil && spec.Member.Guest != nil {
		return a.host(spec, capture, result)
	}
	port, err := a.ports.take()
	if err != nil {
		return err
	}
	defer a.ports.release(port)
	family, err := a.start(spec, capture, port)
	if err != nil {
		return err
	}

	if spec.Member != nil {
		go a.watch(spec, family)
	}
	var timeout <-chan struct{}
	if spec.Timeout > 0 {
		timeout = afterRunning(spec.Timeout, family.Exited())
	}
	select {
	case <-family.Exited():
		if code, _ := family.Status(); code != 0 && spec.Member != nil {
			a.conn.Send(wire.Message{Failing: &spec.Key})
		}
		if !family.Wait(linger, a.stopping.Done()) {
			result.Leftovers, result.Stopped = true, a.stopping.Err() != nil
		}
	case <-timeout:
		result.TimedOut = true
	case <-a.stopping.Done():
		result.Stopped = true
	}
	if result.Leftovers || result.TimedOut || result.Stopped {
		family.End(a.Grace, a.hurrying.Done())
	}
	code, signal := family.Status()
	result.Exit, result.Signal = code, int(signal)
	return nil
}

// afterRunning is like [time.After], but leaves out time for which the agent was stopped, as it is with
// the rest of a suspended job. It gives up when cancel is closed.
func afterRunning(limit time.Duration, cancel <-chan struct{}) <-chan struct{} {
	const step = 500 * time.Millisecond
	passed := make(chan struct{})
	go func() {
		for limit > 0 {
			began := time.Now()
			select {
			case <-time.After(min(limit, step)):
				limit -= min(time.Since(began), 2*step)
			case <-cancel:
				return
			}
		}
		close(passed)
	}()
	return passed
}

func (a *agent) start(spec *wire.Spec, capture *capture, port int) (*proc.Family, error) {
	stdin, err := devNull()
	if err != nil {
		return nil, err
	}
	if spec.Member != nil && spec.Member.Scratch != "" {
		if err := os.MkdirAll(spec.Member.Scratch, 0o700); err != nil {
			return nil, err
		}
	}
	command := proc.Command{Env: a.node.environment(spec, port), Binding: a.node.Binding(spec.Slot.Slot), Files: []uintptr{stdin.Fd()}}
	for _, stream := range []output.Stream{output.Stdout, output.Stderr} {
		fd, err := capture.open(stream)
		if err != nil {
			return nil, err
		}
		defer syscall.Close(fd)
		command.Files = append(command.Files, uintptr(fd))
	}
	try := func(argv []string) (family *proc.Family, err error) {
		if command.Path, err = a.programs.find(argv[0]); err != nil {
			return nil, err
		}
		command.Argv = argv
		if family, err = a.supervisor.Start(command); err != nil {
			a.programs.forget(argv[0])
		}
		return family, err
	}
	family, err := try(spec.Argv)
	switch {
	case err != nil && spec.Fallback != nil:
		return try(spec.Fallback)
	case errors.Is(err, syscall.ENOEXEC): // a script with no #!, which execvp gives to sh
		return try(append([]string{"/bin/sh", command.Path}, spec.Argv[1:]...))
	}
	return family, err
}
