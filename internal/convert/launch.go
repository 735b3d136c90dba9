package convert

import (
	"cmp"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"berth/internal/diag"
	"berth/internal/dialect"
	"berth/internal/lazy"
	"berth/internal/script"
)

// A start is a call in the new script.
type start struct {
	pieces []dialect.Piece
	// last goes just before the program.
	last  string
	notes []string
	// trouble is why the call cannot be converted, or "".
	trouble string
}

func (s *start) add(role dialect.Role, format string, args ...any) {
	s.pieces = append(s.pieces, dialect.Piece{Text: fmt.Sprintf(format, args...), Role: role})
}

func cannot(format string, args ...any) start { return start{trouble: fmt.Sprintf(format, args...)} }

func (c *conversion) convertCalls() {
	for _, k := range c.calls {
		if !k.converts {
			c.keepCall(k)
			continue
		}
		s := c.startFor(k)
		if s.trouble == "" {
			s.trouble = c.rewrite(k, &s)
		}
		if s.trouble != "" {
			c.SayAt(k.name.Span, dialect.Unsolved, "%s", s.trouble)
			continue
		}
		notes := slices.Concat(s.notes, k.Notes)
		if k.Tuned != nil {
			var tuned []string
			for _, a := range k.Tuned {
				tuned = append(tuned, strings.FieldsFunc(c.file.At(a.Span), func(r rune) bool { return r == '=' || r == ' ' || r == '\t' })[0])
			}
			notes = append(notes, "it does without "+strings.Join(tuned, ", ")+", which only tuned it for the old machine")
		}
		became := "the program is run directly"
		if s.pieces != nil {
			became = "it becomes " + strings.TrimSuffix(strings.Join(strings.Fields(s.pieces[0].Text + " -")[:map[bool]int{true: 2, false: 1}[strings.HasPrefix(s.pieces[0].Text, "berth")]], " "), " -")
		}
		c.SayAt(k.name.Span, map[bool]dialect.Fate{true: dialect.Approximated}[notes != nil], "%s", strings.Join(append([]string{became}, notes...), "; "))
	}
}

// keepCall tells an MPI's own launcher of the tasks, where it would otherwise start one for each CPU.
func (c *conversion) keepCall(k *call) {
	if c.shape.Slots == c.shape.Tasks || c.isPortable(c.from) || k.ownHosts || k.hidden != "" || k.Unknown != nil || k.Has(dialect.HostsPath, dialect.HostsWord, dialect.Places, dialect.OnANode) ||
		k.Has(dialect.TaskCount) && (c.shape.Nodes == 1 || k.Given[dialect.TaskCount].N > c.shape.Tasks) {
		return
	}
	var more string
	if !k.Has(dialect.TaskCount) {
		more = fmt.Sprint(" -n ", c.shape.Tasks)
	}
	if c.shape.Nodes != 1 {
		more += ` -machinefile "$` + c.nameFor(dialect.HostFile) + `"`
	}
	c.edit(diag.Span{Start: k.name.End, End: k.name.End}, k.quoted(more))
	c.SayAt(k.name.Span, dialect.Carried, "it is told of the job's tasks, as it would otherwise count CPUs")
}

func (c *conversion) startFor(k *call) start {
	switch {
	case k.hidden != "":
		return cannot("berth cannot see the options in %s", k.hidden)
	case k.Unknown != nil:
		return cannot("berth knows no counterpart to its %s", diag.Clip(c.file.At(k.Unknown[0].Span), 40))
	case k.Has(dialect.Places):
		return cannot("berth knows no counterpart to its %s", diag.Clip(c.file.At(k.Given[dialect.Places].Span), 40))
	case slices.ContainsFunc(k.Program, func(w script.Word) bool { return w.Text == ":" }):
		return cannot("it starts several programs as one, which berth does not convert")
	}
	c.prepare(k)
	var s start
	if step := c.to.Porting.Step; step != nil {
		s.pieces = step(k.Launch, c.shape)
	} else {
		s = c.withoutSteps(k)
	}
	var settings []string
	if folder, ok := k.Given[dialect.WorksIn]; ok && c.to.Porting.Step == nil {
		settings = append(settings, "-C "+folder.Text)
	}
	for _, a := range k.Env {
		if strings.Contains(a.Text, "=") {
			settings = append(settings, a.Text)
		}
	}
	if settings != nil {
		s.last += "env " + strings.Join(settings, " ") + " "
	}
	if k.ByShell && slices.ContainsFunc(k.Program, func(w script.Word) bool {
		return strings.ContainsAny(w.Text, " ;|&<>=") || strings.Contains(c.file.At(w.Span), `'`)
	}) {
		s.last += map[bool]string{true: "bash -c ", false: `bash -c 'eval "$*"' - `}[len(k.Program) == 1]
	}
	return s
}

var manyHosts = lazy.Regexp(`(?i)hosts|nodes|list|\[[@*]\]|[ ,]|\$\(`)

// prepare renames the variables in a call's values, and says where its tasks go in one way.
func (c *conversion) prepare(k *call) {
	for role, a := range k.Given {
		a.Text = c.renamed(a.Text)
		k.Given[role] = a
	}
	for i := range k.Env {
		k.Env[i].Text = c.renamed(k.Env[i].Text)
	}
	if line, ok := k.Take(dialect.LineIndex); ok {
		file := `"$` + c.nameFor(dialect.HostFile) + `"`
		number := fmt.Sprintf("$((%s %% %d + 1))", line.Term(), max(1, c.shape.Tasks))
		if n, literal := dialect.Number(line.Text); literal {
			number = fmt.Sprint(int64(n)%max(1, c.shape.Tasks) + 1)
		}
		line.Text = fmt.Sprintf(`"$(sed -n "%sp" %s)"`, number, file)
		k.Given[dialect.HostsWord] = line
	}
	hosts, named := k.Given[dialect.HostsWord]
	if file, ok := k.Take(dialect.HostsPath); ok {
		hosts = file
		hosts.Text = `"$(paste -sd, ` + file.Text + `)"`
		if k.Given[dialect.HostsWord] = hosts; k.Several {
			k.Given[dialect.TaskCount] = dialect.Argument{Text: `"$(wc -l <` + file.Text + `)"`}
		}
	} else if named && k.Several && manyHosts().MatchString(hosts.Text) && !oneOfList().MatchString(hosts.Text) {
		k.Given[dialect.TaskCount] = dialect.Argument{Text: `"$(echo ` + hosts.Text + ` | wc -w)"`}
	} else if named && !k.Has(dialect.TaskCount, dialect.OnANode) && (k.Several || k.Given[dialect.NodeCount].N == 1) {
		k.Several, k.Given[dialect.TaskCount] = false, dialect.Constant(1)
	}
	if nodes := k.Given[dialect.NodeCount]; k.Has(dialect.OnANode) && !k.Has(dialect.TaskCount) {
		if !k.Has(dialect.NodeCount) {
			if nodes = dialect.Constant(c.shape.Nodes); c.shape.Nodes != 1 {
				nodes.Text = "$" + c.nameFor(dialect.NodeTotal)
			}
		}
		tasks := nodes.Times(k.Given[dialect.OnANode])
		tasks.Span = diag.Span{}
		k.Given[dialect.TaskCount] = tasks
	}
}

var oneOfList = lazy.Regexp(`\[[^@*]+\]`)

// withoutSteps is for a scheduler with no launcher that does all this. It takes the plainest thing that is faithful.
func (c *conversion) withoutSteps(k *call) (s start) {
	tasks := c.shape.Tasks
	if k.Has(dialect.TaskCount) {
		tasks = k.Given[dialect.TaskCount].N
	}
	ranked := c.asksItsRank(k)
	// On a launch node, even one task needs a launcher.
	plain := tasks == 1 && !ranked && !c.Target.Facts.NodesOnly
	switch {
	case k.Has(dialect.HostsWord):
		if !plain || c.to.Porting.OnHost == "" {
			return cannot("%s cannot start this on chosen hosts; berth launch starts a program, and Ray or Dask, on them all", c.to.Title)
		}
		s.add("", "%s %s", c.onHost(), k.Given[dialect.HostsWord].Text)
		if c.to.Porting.OnHostSetUp != "" {
			s.notes = append(s.notes, "its output appears when it ends")
		} else if c.shape.GPUs > 0 {
			s.notes = append(s.notes, "where nodes are shared, see that it gets its own node's list of GPUs, and not the first node's")
		}
		return s
	case c.isInRow(k) && plain:
		return c.inSlot(k)
	case c.isInRow(k) && (c.shape.Nodes != 1 || c.shape.GPUs > 0):
		return cannot("%s cannot give such steps their own parts of the job; put each in a job of its own, or its command in a file for berth run", c.to.Title)
	case plain:
		if gpus := k.Given[dialect.GPUsEach].N; gpus > 0 && gpus < c.shape.GPUsPerNode {
			s.notes = append(s.notes, "it sees all the job's GPUs on its node")
		}
		return s
	}
	ownGPUs := k.Has(dialect.GPUsEach) || c.constant(dialect.GPUsOfTask) != ""
	nodes, each := k.Given[dialect.NodeCount], k.Given[dialect.OnANode]
	usual := c.shape.Nodes == 1 && tasks <= c.shape.Slots ||
		tasks == c.shape.Tasks && (!k.Has(dialect.NodeCount) || nodes.N == c.shape.Nodes) && (!k.Has(dialect.OnANode) || each.N == c.shape.TasksPerNode)
	if !usual || ownGPUs || ranked || c.shape.Slots == 0 || c.Target.Site.Launcher != "" || k.Has(dialect.Labels) {
		return c.byBerth(k, ownGPUs)
	}
	count := cmp.Or(k.Given[dialect.TaskCount].Text, fmt.Sprint(tasks))
	switch {
	case c.kindOf(k) == "mpi":
		s.add("", "mpiexec")
		s.add(dialect.TaskCount, "-n %s", count)
		if c.shape.Nodes != 1 { // not every MPI is built to ask the scheduler
			s.add("", `-machinefile "$%s"`, c.nameFor(dialect.HostFile))
		}
		if c.shape.CPUsPerTask > 1 || k.Has(dialect.CPUsEach) { // Open MPI would give each rank one core
			s.add("", "--bind-to none")
		}
	case c.to.Porting.OnEach != "" && c.shape.GPUs == 0 && !c.shape.Whole && tasks == c.shape.Tasks && c.kindOf(k) == "":
		s.add("", `%s "$%s"`, c.to.Porting.OnEach, c.nameFor(dialect.HostFile))
	default:
		return c.byBerth(k, ownGPUs)
	}
	return s
}

var (
	mpiSigns   = lazy.Regexp(`(?im)^[^#\n]*(\bmpi|mpi\b|mpi4py|mpich|horovod|PrgEnv)`)
	torchSigns = lazy.Regexp(`(?im)^[^#\n]*(MASTER_ADDR|torch|lightning|deepspeed|NCCL_)`)
	ownRanks   = lazy.Regexp(`torchrun|torch\.distributed|accelerate|deepspeed`)
	notForMPI  = lazy.Regexp(`^(python[\d.]*|(ba|z)?sh|perl|Rscript|julia|torchrun|ray|dask.*)$`)
	utilities  = strings.Fields("hostname echo printenv pwd date cp mkdir rm tar rsync ls cat sleep true nvidia-smi rocm-smi")
)

func (k *call) program() string {
	return path.Base(append(slices.Clone(k.Program), script.Word{Text: "-"})[0].Text)
}

// asksItsRank reports whether a call's tasks may read a variable for that: on its line, or in a wrapper that the script makes.
func (c *conversion) asksItsRank(k *call) bool {
	return slices.ContainsFunc(c.variables.ranked, func(m script.Mention) bool {
		inCall := func(other *call) bool { return other.command.Contains(m.Span) }
		return inCall(k) || !slices.Contains(utilities, k.program()) && !slices.ContainsFunc(c.calls, inCall)
	})
}

// kindOf is the framework that a call's program seems to need: mpi, torch or "".
func (c *conversion) kindOf(k *call) string {
	switch program := k.program(); {
	case slices.Contains(utilities, program):
		return ""
	case k.MPI || k.Has(dialect.UsesMPI) && k.Given[dialect.UsesMPI].Text != "none":
		return "mpi"
	case c.shows(ownRanks):
		return ""
	case c.shows(torchSigns):
		return "torch"
	case !notForMPI().MatchString(program), c.shows(mpiSigns) && (strings.HasPrefix(program, "python") || strings.HasSuffix(program, "sh")):
		return "mpi"
	}
	return ""
}

func (c *conversion) byBerth(k *call, ownGPUs bool) (s start) {
	if k.command.Fed {
		return cannot("only berth launch can start these ranks, and it gives them no standard input; have the program read a file")
	}
	kind := c.kindOf(k)
	s.add("", "%s", strings.TrimSuffix("berth launch --for "+kind, " --for "))
	tasks := k.Given[dialect.TaskCount]
	if !k.Has(dialect.TaskCount) {
		tasks = dialect.Constant(c.shape.Tasks)
	}
	s.add(dialect.TaskCount, "--ranks %s", tasks.Text)
	if nodes := k.Given[dialect.NodeCount]; k.Has(dialect.OnANode) {
		s.add(dialect.OnANode, "--ranks-per-node %s", k.Given[dialect.OnANode].Text)
	} else if k.Has(dialect.NodeCount) && tasks.N != 1 && (nodes.N == 0 || nodes.N != c.shape.Nodes) {
		s.add(dialect.NodeCount, "--ranks-per-node %s", tasks.Parts(nodes).Text)
	}
	switch {
	case ownGPUs:
		s.add(dialect.GPUsEach, "--gpus-per-rank %s", cmp.Or(k.Given[dialect.GPUsEach].Text, c.constant(dialect.GPUsOfTask)))
	case kind == "torch" && tasks.N == c.shape.GPUs:
	case c.shape.GPUs+c.shape.GPUsPerNode > 0 || c.shape.Whole:
		s.add("", "--gpus-per-rank 0 --visible all")
	}
	if k.Has(dialect.Labels) {
		s.add(dialect.Labels, "--label")
	}
	s.last, c.opening.waits = "-- ", true
	s.notes = []string{c.to.Title + " has no faithful counterpart, so the job needs berth on its PATH"}
	if c.isPortable(c.to) {
		s.notes = nil
	}
	return s
}

// onEveryNode goes before a command that each is to run once.
func (c *conversion) onEveryNode() string {
	switch own := c.to.Porting.OnEvery; {
	case c.Target.Facts.NodesOnly:
	case c.shape.Nodes == 1 || !c.Spreads:
		return ""
	case own != "":
		return own + " "
	}
	c.Say("", dialect.Noted, "berth launch reaches the job's other nodes, so the job needs berth on its PATH")
	return "berth launch --ranks-per-node 1 --gpus-per-rank 0 -- "
}

func (c *conversion) onHost() string {
	if setUp := c.to.Porting.OnHostSetUp; setUp != "" && !slices.Contains(c.opening.functions, setUp) {
		c.opening.functions, c.opening.needsBash = slices.Insert(c.opening.functions, 0, setUp), true
	}
	return c.to.Porting.OnHost
}

// shows reports whether the script's text has a match, and remembers the answer.
func (c *conversion) shows(signs func() *regexp.Regexp) bool {
	found, asked := c.shown[signs()]
	if !asked {
		found = signs().MatchString(c.file.Text)
		c.shown[signs()] = found
	}
	return found
}
