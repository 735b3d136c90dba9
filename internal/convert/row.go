package convert

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"berth/internal/dialect"
	"berth/internal/script"
)

// isInRow reports whether a call is one of several that run side by side, each in the part of the job that it is given.
func (c *conversion) isInRow(k *call) bool {
	beside := func(other *call) bool {
		return other != k && other.Background && !other.Has(dialect.HostsWord, dialect.Overlaps)
	}
	return k.Queues && k.Background && !k.Has(dialect.Overlaps, dialect.HostsWord) && (k.command.InLoop || slices.ContainsFunc(c.calls, beside))
}

const inSlot = `# in_slot COMMAND...: runs it once one of the job's %[1]d slots is free%[2]s.
step_slots=$(mktemp -d) || exit
in_slot() (
    step_slot=0
    until mkdir "$step_slots/$step_slot" 2>/dev/null; do
        ((step_slot = (step_slot + 1) %% %[1]d)) || sleep 1
    done
    trap 'rmdir "$step_slots/$step_slot"' EXIT
%[3]s
)`

// withGPUs picks from the list that the job has on the slot's own node.
const withGPUs = `    # shellcheck disable=SC2016
    set -- bash -c '%[1]s=$(cut -d, -f"$0" <<<"${%[1]s:-%[2]s}") exec "$@"' "%[3]s" "$@"
`

// inSlot divides the job as its steps would have.
func (c *conversion) inSlot(k *call) (s start) {
	shape := c.shape
	gpus, cpus := k.Given[dialect.GPUsEach], k.Given[dialect.CPUsEach]
	if own, _ := dialect.Number(c.constant(dialect.GPUsOfTask)); !k.Has(dialect.GPUsEach) {
		gpus.N = cmp.Or(int64(own), shape.GPUsPerNode) // a step that names none takes them all
	}
	onANode := shape.CPUsPerNode / max(1, cmp.Or(cpus.N, shape.CPUsPerTask))
	if gpus.N > 0 {
		onANode = min(cmp.Or(onANode, shape.GPUsPerNode), shape.GPUsPerNode/gpus.N)
	}
	if onANode == 0 || shape.Nodes == 0 || k.Has(dialect.GPUsEach) && gpus.N == 0 && gpus.Text != "0" || k.Has(dialect.CPUsEach) && cpus.N == 0 ||
		shape.Nodes > 1 && c.to.Porting.OnHost == "" {
		return cannot("berth cannot tell how these steps divide the job, or %s cannot place them; put their commands in a file for berth run", c.to.Title)
	}
	var run, has string
	if gpus.N > 0 && gpus.N < shape.GPUsPerNode {
		all, fields := make([]string, shape.GPUsPerNode), fmt.Sprintf("$((step_slot %% %d + 1))", onANode)
		for i := range all {
			all[i] = fmt.Sprint(i)
		}
		if gpus.N > 1 {
			fields = fmt.Sprintf("$((step_slot %% %d * %d + 1))-$((step_slot %% %[1]d * %[2]d + %[2]d))", onANode, gpus.N)
		}
		variable := map[bool]string{true: "ROCR_VISIBLE_DEVICES", false: "CUDA_VISIBLE_DEVICES"}[c.gpuVendor() == "AMD"]
		run, has = fmt.Sprintf(withGPUs, variable, strings.Join(all, ","), fields), ", with the slot's own GPUs"
	}
	if run += "    "; shape.Nodes > 1 {
		run += fmt.Sprintf(`%s "$(%s | sed -n "$((step_slot / %d + 1))p")" `, c.onHost(), c.to.Porting.Hosts(shape), onANode)
	}
	function := fmt.Sprintf(inSlot, onANode*shape.Nodes, has, run+`"$@"`)
	if i := slices.IndexFunc(c.opening.functions, func(text string) bool { return strings.HasPrefix(text, "# in_slot") }); i < 0 {
		c.opening.functions, c.opening.needsBash = append(c.opening.functions, function), true
	} else if c.opening.functions[i] != function {
		return cannot("this step is of another size than those beside it; put their commands in a file for berth run")
	}
	s.add("", "in_slot")
	s.notes = []string{"the opening lines define it, and it binds no CPUs"}
	return s
}

// pointOutBerth names the one line that does the work of a row of steps, or of a loop over hosts.
func (c *conversion) pointOutBerth() {
	for _, command := range c.body.Commands {
		remote := command.Is("ssh", "pbsdsh", "pbs_tmrsh", "blaunch") && command.InLoop
		steps := command.Is("srun", "jsrun", "aprun") && command.Background && (command.InLoop || c.countBackground(command.Program()) > 1)
		if !remote && !steps {
			continue
		}
		line := "berth run tasks.txt, with one command on each line of that file"
		switch {
		case c.Source.Uses("w_run"):
			line = "berth launch --for westpa -- w_run"
		case c.Source.Uses("ray start"):
			line = "berth launch --for ray -- COMMAND"
		case c.Source.Uses("dask"):
			line = "berth launch --for dask -- COMMAND"
		case c.shows(ownRanks):
			line = "berth launch --for torch -- python SCRIPT"
		case remote:
			line = "berth launch --ranks-per-node 1 -- COMMAND"
		}
		c.SayAt(command.Words[0].Span, dialect.Noted, "one line does all this on any scheduler: %s", line)
		return
	}
}

func (c *conversion) countBackground(program string) int {
	return len(slices.DeleteFunc(slices.Clone(c.body.Commands), func(other *script.Command) bool { return !other.Background || !other.Is(program) }))
}
