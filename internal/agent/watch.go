package agent

import (
	"os"
	"slices"
	"time"

	"berth/internal/proc"
	"berth/internal/wire"
)

// watch reports each of a member's signs when it comes.
func (a *agent) watch(spec *wire.Spec, family *proc.Family) {
	awaited, doubted := slices.Clone(spec.Member.Watch), map[int]bool{}
	for began := time.Now(); len(awaited) > 0; {
		if !family.Outlasts(min(max(time.Since(began)/20, 20*time.Millisecond), 2*time.Second)) {
			return
		}
		awaited = slices.DeleteFunc(awaited, func(sign wire.Sign) bool {
			up := &wire.Up{Key: spec.Key, Sign: sign}
			if sign.File != "" {
				if _, err := os.Lstat(sign.File); err != nil {
					return false
				}
			} else {
				listeners := proc.Listeners(sign.Port)
				own := slices.DeleteFunc(slices.Clone(listeners), func(l proc.Listener) bool { return !family.Holds(l) })
				// A program may try the port and close it again, so a stranger must be seen twice running.
				up.Taken = listeners != nil && len(own) == 0 && doubted[sign.Port]
				if doubted[sign.Port] = listeners != nil; len(own) == 0 && !up.Taken {
					return false
				}
				up.Loopback = !slices.ContainsFunc(own, func(l proc.Listener) bool { return !l.Loopback })
			}
			a.conn.Send(wire.Message{Up: up})
			return true
		})
	}
	if spec.Member.Forks != "" {
		a.watchForks(spec, family)
	}
}

// watchForks reports a member that lives on without one of the processes that it had when it was ready.
func (a *agent) watchForks(spec *wire.Spec, family *proc.Family) {
	const settle, every, patience = 500 * time.Millisecond, time.Second, 10 * time.Second
	family.Outlasts(settle)
	forks := family.Running(spec.Member.Forks)
	for family.Outlasts(every) {
		// At its proper end, the rest soon follow.
		if slices.ContainsFunc(forks, func(id proc.ID) bool { return id.Life() == proc.Dead }) && family.Outlasts(patience) {
			a.conn.Send(wire.Message{Up: &wire.Up{Key: spec.Key, Crippled: true}})
			return
		}
	}
}
