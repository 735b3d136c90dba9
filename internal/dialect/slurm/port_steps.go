package slurm

import (
	"fmt"
	"slices"
	"strings"

	"berth/internal/dialect"
)

// What an srun step has in all, or on each node, until that has been divided among its tasks.
const (
	stepGPUs dialect.Role = "step-gpus"
	nodeGPUs dialect.Role = "node-gpus"
	exports  dialect.Role = "exports"
)

var stepRoles = map[dialect.Role]string{
	dialect.TaskCount: "ntasks", dialect.NodeCount: "nodes", dialect.OnANode: "ntasks-per-node", dialect.CPUsEach: "cpus-per-task", dialect.GPUsEach: "gpus-per-task",
	stepGPUs: "gpus", nodeGPUs: "gres gpus-per-node", exports: "export", dialect.HostsWord: "nodelist", dialect.WorksIn: "chdir", relative: "relative",
	dialect.Labels: "label", dialect.Overlaps: "overlap", dialect.WritesTo: "output", dialect.ErrorsTo: "error", dialect.UsesMPI: "mpi", dialect.OpenMode: "open-mode",
	dialect.Tunes: `cpu-bind gpu-bind mem-bind accel-bind tres-bind distribution hint threads-per-core ntasks-per-core ntasks-per-socket gres-flags cpu-freq gpu-freq
		cpus-per-gpu network time constraint profile`,
	dialect.Idles: `exact exclusive whole unbuffered kill-on-bad-exit wait mem mem-per-cpu mem-per-gpu jobid job-name verbose quiet overcommit oversubscribe
		account partition qos reservation preserve-env resv-ports disable-status no-kill comment`,
}

const relative dialect.Role = "relative"

var srunLauncher = &dialect.Launcher{Lookup: stepRole, Finish: finishStep, Queues: true, Paths: readPath}

func stepRole(option string) (dialect.Role, bool) {
	var found []spec
	if long, ok := strings.CutPrefix(option, "--"); ok && long != "" {
		found = srunTable().lookUp(strings.ReplaceAll(long, "_", "-"))
	} else if len(option) == 2 {
		found = []spec{srunTable().short[option[1]]}
	}
	if len(found) != 1 {
		return "", false
	}
	for role, names := range stepRoles {
		if slices.Contains(strings.Fields(names), found[0].name) {
			return role, found[0].value == '='
		}
	}
	return "", found[0].value == '='
}

// finishStep gives a step what it takes from its job.
func finishStep(l *dialect.Launch, s dialect.Shape) {
	if a, ok := l.Take(exports); ok {
		for item := range strings.SplitSeq(strings.Trim(a.Text, `"'`), ",") {
			if quote := a.Text[:len(a.Text)-len(strings.TrimLeft(a.Text, `"'`))]; strings.Contains(item, "=") {
				l.Env = append(l.Env, dialect.Argument{Text: quote + item + quote})
			}
		}
	}
	if a, ok := l.Take(relative); ok && s.TasksPerNode > 0 {
		l.Given[dialect.LineIndex] = a.Times(dialect.Constant(s.TasksPerNode))
	} else if ok {
		l.Unknown = append(l.Unknown, a)
	}
	if nodes := l.Given[dialect.NodeCount]; l.Has(dialect.NodeCount) && !l.Has(dialect.TaskCount, dialect.OnANode) && s.TasksPerNode == 1 {
		l.Given[dialect.TaskCount] = nodes
	}
	tasks := l.Given[dialect.TaskCount].N
	for _, role := range []dialect.Role{dialect.GPUsEach, stepGPUs, nodeGPUs} {
		a, ok := l.Take(role)
		if at := strings.LastIndex(a.Text, ":"); at >= 0 { // a type goes before the number
			a.Text = strings.Trim(a.Text[at+1:], `"'`)
			n, _ := dialect.Number(a.Text)
			a.N = int64(n)
		}
		if ok && a.Text != "none" && (role == dialect.GPUsEach || tasks == 1) {
			l.Given[dialect.GPUsEach] = a
		} else if all := map[dialect.Role]int64{stepGPUs: s.GPUs, nodeGPUs: s.GPUsPerNode}[role]; ok && (a.N == 0 || a.N != all) && s.GPUs+s.GPUsPerNode > 0 {
			l.Notes = append(l.Notes, "its tasks see all the job's GPUs on their nodes")
		}
	}
	for _, role := range []dialect.Role{dialect.WritesTo, dialect.ErrorsTo} {
		a := l.Given[role]
		if _, isTask := dialect.Number(a.Text); isTask || a.Text == "all" {
			l.Take(role)
		} else if a.Text == "none" {
			a.Text = "/dev/null"
			l.Given[role] = a
		}
	}
}

// writeStep is srun for another launcher's call.
func writeStep(l *dialect.Launch, s dialect.Shape) []dialect.Piece {
	pieces := []dialect.Piece{{Text: "srun"}}
	add := func(role dialect.Role, format string, args ...any) {
		pieces = append(pieces, dialect.Piece{Text: fmt.Sprintf(format, args...), Role: role})
	}
	tasks, each := l.Given[dialect.TaskCount], l.Given[dialect.OnANode]
	// Left alone, srun spreads its tasks over all the job's nodes.
	switch nodes := tasks.Parts(each); {
	case s.Nodes == 1 || l.Has(dialect.NodeCount) || !l.Has(dialect.TaskCount) || l.Several:
	case tasks.N == 1, l.Has(dialect.HostsWord) && !l.Has(dialect.OnANode):
		add("", "--nodes=1")
	case l.Has(dialect.OnANode) && (nodes.N == 0 || nodes.N != s.Nodes):
		add(dialect.OnANode, "--nodes=%s", nodes.Text)
	}
	for _, role := range []dialect.Role{dialect.NodeCount, dialect.TaskCount, dialect.OnANode, dialect.CPUsEach, dialect.GPUsEach, dialect.HostsWord, dialect.WorksIn} {
		if all := role == dialect.GPUsEach && s.GPUsPerNode > 0 && l.Given[role].N == s.GPUsPerNode && !l.Background; l.Has(role) && !all {
			add(role, "--%s=%s", stepRoles[role], l.Given[role].Text)
		}
	}
	if l.Several {
		add(dialect.HostsWord, "--distribution=arbitrary")
	}
	switch pinned := l.Has(dialect.HostsWord); {
	case pinned && tasks.N == 1 && !l.Has(dialect.CPUsEach):
		add("", "--overlap --whole")                 // as if by ssh
		if s.GPUsInAll && !l.Has(dialect.GPUsEach) { // which the step would ask for again, on its one node
			add("", `--gpus="$SLURM_GPUS_ON_NODE"`)
		}
	case l.Background && l.Queues:
		// Or each would take all the job's memory and GPUs on its nodes, and the next would wait.
		add("", "--exact --mem=0")
		if gpus := l.Given[dialect.GPUsEach]; l.Has(dialect.GPUsEach) && (l.Has(dialect.OnANode) || tasks.N == 1) && !s.GPUsInAll {
			if tasks.N != 1 {
				gpus = gpus.Times(each)
			}
			add("", "--gpus-per-node=%s", gpus.Text)
		}
	case l.Background:
		add("", "--overlap")
	}
	// Some releases hand the job's number down to its steps.
	if !l.Has(dialect.CPUsEach) && s.CPUsPerTask > 1 && (l.Has(dialect.TaskCount) && (tasks.N == 0 || tasks.N > s.Tasks) || each.N > s.TasksPerNode) {
		add("", "--cpus-per-task=1")
	}
	if l.Has(dialect.Labels) {
		add(dialect.Labels, "--label")
	}
	return pieces
}
