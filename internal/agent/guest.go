package agent

import (
	"context"
	"encoding/gob"
	"fmt"
	"net"
	"syscall"
	"time"

	"berth/internal/output"
	"berth/internal/proc"
	"berth/internal/wire"
)

// guestVariable marks a guest's processes, which do not descend from the agent.
const guestVariable = "BERTH_GUEST"

// host is execute for a process that another launcher starts.
func (a *agent) host(spec *wire.Spec, capture *capture, result *wire.Result) error {
	guest := spec.Member.Guest
	conn, err := a.awaitGuest(guest.Local)
	if err != nil {
		if result.Stopped = a.stopping.Err() != nil; result.Stopped {
			return nil
		}
		return err
	}
	defer conn.Close()
	mark := fmt.Sprintf("%s=%s.%d", guestVariable, a.group.ID, guest.Local)
	if err := a.greet(conn, spec, capture, mark); err != nil {
		return err
	}
	defer context.AfterFunc(a.stopping, func() {
		_, _ = conn.CloseWrite(), conn.SetDeadline(time.Now().Add(a.Grace+proc.KillWait/2)) // it may have gone
	})()
	defer context.AfterFunc(a.hurrying, func() { _ = conn.Close() })()

	for decoder := gob.NewDecoder(conn); ; {
		var report wire.Report
		if decoder.Decode(&report) != nil {
			// Its launcher has killed it, which leaves its program to the agent.
			result.Exit, result.Signal, result.Felled, result.Stopped = 128+int(syscall.SIGKILL), int(syscall.SIGKILL), true, a.stopping.Err() != nil
			a.conn.Send(wire.Message{Failing: &spec.Key})
			proc.EndMarked(mark, a.Grace, a.hurrying.Done())
			return nil
		}
		switch r := report.Result; {
		case report.Up != nil:
			report.Up.Key = spec.Key
			a.conn.Send(wire.Message{Up: report.Up})
		case report.Failing:
			a.conn.Send(wire.Message{Failing: &spec.Key})
		case r != nil:
			result.Exit, result.Signal, result.Felled, result.Stopped = r.Exit, r.Signal, r.Felled, r.Stopped
			return nil
		}
	}
}

func (a *agent) awaitGuest(local int) (*net.UnixConn, error) {
	listener, err := net.ListenUnix("unix", wire.GuestSocket(a.group.ID, local))
	if err != nil {
		return nil, err
	}
	defer listener.Close()
	defer context.AfterFunc(a.stopping, func() { _ = listener.Close() })()
	for {
		conn, err := listener.AcceptUnix()
		if err != nil || proc.VetPeer(conn) == nil {
			return conn, err
		}
		_ = conn.Close()
	}
}

func (a *agent) greet(conn *net.UnixConn, spec *wire.Spec, capture *capture, mark string) error {
	var streams []int
	for _, stream := range []output.Stream{output.Stdout, output.Stderr} {
		fd, err := capture.open(stream)
		if err != nil {
			return err
		}
		defer syscall.Close(fd)
		streams = append(streams, fd)
	}
	n := a.node
	w := wire.Welcome{
		Guest: *spec.Member.Guest, Use: n.Options, Grace: a.Grace, Defaults: n.env.Without(spec.Member.Unset...),
		Env: append(n.env.Only(nodeVar).With(spec.Env...), mark), Settled: !a.group.Blind,
	}
	if w.Settled {
		w.Env = append(n.GPUs.Clear(w.Env), n.GPUs.Select(n.Share.AllGPUs())...)
	}
	return w.Greet(conn, streams)
}
