package convert

import (
	"maps"
	"path"
	"slices"
	"strings"

	"berth/internal/diag"
	"berth/internal/dialect"
	"berth/internal/lazy"
	"berth/internal/script"
)

// A call is a launcher's, as the old script has it.
type call struct {
	*dialect.Launch
	command *script.Command
	name    script.Word
	// quote is that of the string that the launcher's name stands in, or 0.
	quote    byte
	converts bool
	ownHosts bool // it names the job's own hosts
	// hidden is a variable that holds options which cannot be seen, or "".
	hidden string
}

// mostPassages keeps a script of very many strings from being read again for each.
const mostPassages = 200

// findCalls looks at commands, then at the variables that they run, and then at any string that may be run.
func (c *conversion) findCalls() {
	launchers := map[string]*dialect.Launcher{"mpiexec": dialect.Mpiexec, "mpirun": dialect.Mpiexec, "mpiexec.hydra": dialect.Mpiexec}
	for _, d := range c.Home.Dialects {
		if d != c.to {
			maps.Copy(launchers, d.Porting.Launchers)
		}
	}
	seen := map[int]bool{}
	look := func(command *script.Command, quote byte) {
		words := c.spelt(command.Words[:1], command.Start, 0)
		if len(words) == 0 || launchers[path.Base(words[0].Text)] == nil || quote != 0 && seen[words[0].Start] {
			return
		}
		words = c.spelt(command.Words, command.Start, 0)
		seen[words[0].Start] = true
		if !command.Contains(words[0].Span) {
			quote = '"'
		}
		c.calls = append(c.calls, c.readCall(launchers[path.Base(words[0].Text)], command, words, quote))
	}
	for _, command := range c.body.Commands {
		look(command, 0)
	}
	read := 0
	for _, p := range c.file.Passages() {
		if !slices.ContainsFunc(strings.Fields(c.file.At(p.Span)), func(word string) bool { return launchers[path.Base(word)] != nil }) {
			continue
		}
		if read++; read > mostPassages {
			c.SayAt(p.Span, dialect.Unsolved, "from here on, launchers inside strings are not converted, as there are more than %d", mostPassages)
			break
		}
		for _, command := range c.file.Inside(p.Span) {
			look(command, max(p.Quote, '\n'))
		}
	}
	slices.SortStableFunc(c.calls, func(a, b *call) int { return a.name.Start - b.name.Start })
}

var (
	bareVariable = lazy.Regexp(`^(?:\$(\w+)|\$\{(\w+)\}|"?\$\{(\w+)\[[@*]\]\}"?)$`)
	optionsName  = lazy.Regexp(`(?i)^\$\{?\w*(arg|opt|flag|param|bind)\w*(\[@\])?\}?$`)
)

// spelt returns words as they are written, with those of a variable that holds a launcher or options in its place.
func (c *conversion) spelt(words []script.Word, before, depth int) (all []script.Word) {
	const deepest = 4
	for i, word := range words {
		if i > 0 && word.Span == words[i-1].Span {
			continue
		}
		written := c.file.At(word.Span)
		m := bareVariable().FindStringSubmatch(written)
		if m == nil {
			all = append(all, word)
			continue
		}
		word.Text = strings.Trim(written, `"`)
		var inside []script.Word
		if a := c.assignment(m[1]+m[2]+m[3], before); a != nil && depth < deepest {
			inside = c.spelt(c.wordsOf(a), a.Start, depth+1)
			if value := c.file.At(a.Value.Span); value == `""` || value == "''" || strings.HasSuffix(value, "=") || strings.HasSuffix(value, "=()") {
				continue
			}
		}
		if len(inside) > 0 && (strings.HasPrefix(inside[0].Text, "-") || len(all) == 0) {
			all = append(all, inside...)
		} else {
			all = append(all, word)
		}
	}
	return all
}

// assignment is the one that gives a variable its value at a place, or nil if that cannot be told.
func (c *conversion) assignment(name string, before int) (last *script.Assignment) {
	count := 0
	for i := range c.body.Assignments {
		if a := &c.body.Assignments[i]; a.Name == name && a.Start < before {
			last, count = a, count+1
		}
	}
	if last == nil || count > 1 && last.Conditional || strings.HasPrefix(c.file.At(last.Span), name+"+") {
		return nil
	}
	return last
}

// wordsOf cuts the string or the list that a variable is given.
func (c *conversion) wordsOf(a *script.Assignment) (words []script.Word) {
	value := diag.Span{Start: a.Start + len(a.Name) + 1, End: a.End}
	if text := c.file.At(value); len(text) > 2 && slices.Contains([]string{`""`, "''", "()"}, text[:1]+text[len(text)-1:]) {
		value.Start, value.End = value.Start+1, value.End-1
	}
	for _, command := range c.file.Inside(value) {
		if !command.Captured {
			words = append(words, command.Words...)
		}
	}
	return words
}

func (c *conversion) readCall(launcher *dialect.Launcher, command *script.Command, words []script.Word, quote byte) *call {
	k := &call{command: command, name: words[0], quote: quote}
	k.Launch = launcher.Read(c.file, words[1:], func(written string, at diag.Span) dialect.Argument {
		return dialect.Argument{Span: at, Text: written, N: c.number(written, at.Start, 0)}
	})
	if len(k.Program) > 1 && optionsName().MatchString(k.Program[0].Text) {
		k.hidden = k.Program[0].Text
	}
	k.Background = command.Background
	foreign := slices.ContainsFunc(k.Options, func(a dialect.Argument) bool {
		return slices.Contains(k.Foreign, strings.FieldsFunc(c.file.At(a.Span), func(r rune) bool { return strings.ContainsRune("= \t\"'", r) })[0])
	})
	k.converts = !k.Portable || foreign && !c.Stays || c.isPortable(c.to) && !c.Stays
	for role, meaning := range map[dialect.Role]dialect.Meaning{dialect.HostsPath: dialect.HostFile, dialect.HostsWord: dialect.HostWords} {
		if c.names(k.Given[role].Text, meaning) {
			k.Take(role)
			k.ownHosts = true
		}
	}
	if k.Finish != nil {
		k.Finish(k.Launch, shapeOf(c.Request))
	}
	return k
}

// names reports whether a word is just the old scheduler's variable with that meaning.
func (c *conversion) names(word string, m dialect.Meaning) bool {
	return slices.Contains(c.from.Spelling[m], strings.Trim(word, `"${}`))
}

var (
	countsLines = lazy.Regexp("^(?:\\$\\(|`) *(.*)wc -l[^|]*[)`]$")
	product     = lazy.Regexp(`^\$\(\(([^()]*)\)\)$`)
)

// number is what a word comes to in the old job, or 0. It knows just what scripts usually count their ranks by.
func (c *conversion) number(word string, before, depth int) int64 {
	const deepest, largest = 6, 1 << 31
	word, s := strings.Trim(strings.TrimSpace(word), `"`), shapeOf(c.Request)
	if n, ok := dialect.Number(word); ok || depth > deepest {
		return int64(n)
	}
	if m := product().FindStringSubmatch(word); m != nil && strings.Count(word, "*") < 4 {
		total := int64(1)
		for factor := range strings.SplitSeq(m[1], "*") {
			if total *= c.number(factor, before, depth+1); total > largest {
				return 0
			}
		}
		return total
	}
	if m := countsLines().FindStringSubmatch(word); m != nil && slices.ContainsFunc(c.from.Spelling[dialect.HostFile], func(name string) bool { return strings.Contains(word, name) }) {
		switch before := m[1]; {
		case strings.Contains(before, "uniq") || strings.Contains(before, "sort -u"):
			return s.Nodes
		case before == "" || strings.HasPrefix(before, "cat ") && strings.Count(before, "|") == 1:
			return s.Tasks
		}
		return 0
	}
	name := strings.Trim(word, "${}")
	if a := c.assignment(name, before); a != nil && !a.InLoop {
		return c.number(c.file.At(a.Value.Span), a.Start, depth+1)
	}
	if m, ok := c.meaningOf(name); ok && !c.body.Sets(name) {
		return map[dialect.Meaning]int64{
			dialect.NodeTotal: s.Nodes, dialect.TaskTotal: s.Tasks, dialect.TasksOnNode: s.TasksPerNode, dialect.CPUTotal: s.CPUs, dialect.CPUsOnNode: s.CPUsPerNode,
			dialect.CPUsOfTask: s.CPUsPerTask, dialect.GPUTotal: s.GPUs, dialect.GPUsOnNode: s.GPUsPerNode,
		}[m]
	}
	return 0
}

// callsNeed says whether a launcher starts more than one process or thread on a node, and how many GPUs it uses there.
func (c *conversion) callsNeed() (more bool, gpus int64) {
	nodes := max(c.Totals().Nodes, int64(c.Chunks))
	for _, k := range c.calls {
		each := k.Given[dialect.OnANode]
		more = more || k.Given[dialect.TaskCount].N > nodes || k.Has(dialect.OnANode) && each.N != 1 || k.Given[dialect.CPUsEach].N > 1
		gpus = max(gpus, k.NodeGPUs, k.Given[dialect.GPUsEach].N*max(each.N, k.Given[dialect.TaskCount].N/max(1, nodes)))
	}
	return more, gpus
}
