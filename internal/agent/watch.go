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
		select {
		case <-family.Exited():
			return
		case <-time.After(min(max(time.Since(began)/20, 20*time.Millisecond), 2*time.Second)):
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
}

// watchForks reports a member that lives on, though a child that it needs has died.
func (a *agent) watchForks(spec *wire.Spec, family *proc.Family) {
	const every = 3 * time.Second
	for before := []int(nil); ; {
		select {
		case <-family.Exited():
			return
		case <-time.After(every):
		}
		now := family.Unreaped(spec.Member.Forks)
		if slices.ContainsFunc(now, func(pid int) bool { return slices.Contains(before, pid) }) {
			a.conn.Send(wire.Message{Up: &wire.Up{Key: spec.Key, Crippled: true}})
			return
		}
		before = now
	}
}
