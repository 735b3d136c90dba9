package rank

import (
	"slices"
	"strconv"
	"strings"

	"berth/internal/bind"
	"berth/internal/environ"
	"berth/internal/job"
	"berth/internal/probe"
)

// Environment is env for the rank that has this part. With showAll it sees every GPU, in the order of
// the ranks, so that a program which takes entry LOCAL_RANK finds its own.
func (p Part) Environment(env environ.Env, n *probe.Node, seat job.Seat, showAll bool) environ.Env {
	shown := p.GPUs
	if showAll {
		shown = p.Order
	}
	if !n.GPUs.Reorders() {
		shown = slices.Sorted(slices.Values(shown))
	}
	own := make([]string, len(p.GPUs))
	for i, gpu := range p.GPUs {
		own[i] = strconv.Itoa(slices.Index(shown, gpu))
	}
	// A task of berth run has OpenMP's count from berth, and its ranks must not each take it all.
	threads := env.Get(bind.ThreadsVariable)
	return n.GPUs.Clear(env).With(slices.Concat(
		n.GPUs.Select(shown),
		n.Share.ThreadVariables(p.Slot, threads == "" || threads == env.Get(bind.CPUsVariable)),
		[]string{LocalVariable + "=" + strconv.Itoa(seat.Local), SizeVariable + "=" + strconv.Itoa(p.Size), GPUVariable + "=" + strings.Join(own, ",")},
	)...)
}
