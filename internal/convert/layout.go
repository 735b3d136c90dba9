package convert

import (
	"maps"
	"slices"
	"strings"

	"berth/internal/diag"
	"berth/internal/dialect"
	"berth/internal/script"
)

// A layout is the new header in the old one's place.
type layout struct {
	edits []diag.Edit
	end   int // of the header, in the old script
}

// layOut puts each new directive where the old one for the same thing stood, so that the comments around still fit.
func (c *conversion) layOut() (l layout) {
	f := c.file
	old := map[int][]dialect.Option{} // by line
	for _, o := range c.Source.Options {
		old[c.directiveStart(o)] = append(old[c.directiveStart(o)], o)
	}
	body := slices.IndexFunc(f.Lines, func(line script.Line) bool { return line.IsCommand() && !c.continues(line) })
	if body < 0 {
		body = len(f.Lines)
	}
	places := slices.DeleteFunc(slices.Sorted(maps.Keys(old)), func(line int) bool { return line >= body })

	placed, last := map[int][]string{}, -1
	if len(places) > 0 {
		last = places[len(places)-1]
	}
	for _, d := range c.directives() {
		find := func(fields []dialect.Field) int {
			return slices.IndexFunc(places, func(line int) bool {
				return slices.ContainsFunc(old[line], func(o dialect.Option) bool { return shareAny(fieldsOf(c.from, o), fields) })
			})
		}
		i := find(d.fields)
		if i < 0 && shareAny(d.fields, append(sizeFields, dialect.Exclusive, dialect.GPUs)) {
			i = find(sizeFields)
		}
		if i < 0 {
			placed[-1] = append(placed[-1], d.text)
		} else {
			placed[places[i]] = append(placed[places[i]], d.text)
		}
	}
	if last >= 0 {
		placed[last], placed[-1] = append(placed[last], append(placed[-1], c.guardData()...)...), nil
	}

	for i, line := range f.Lines {
		switch options := old[i]; {
		case c.body.InData(line.Span):
		case options != nil:
			end := f.Lines[f.LineAt(options[len(options)-1].End-1)]
			lines := placed[i]
			if _, comment, ok := strings.Cut(f.Text[options[len(options)-1].End:end.End], "#"); ok {
				if comment = "# " + strings.TrimLeft(comment, "# \t"); c.couldBeObeyed(comment) {
					comment = "#" + comment
				}
				lines = slices.Insert(lines, 0, comment)
			}
			l.edits = append(l.edits, diag.Edit{Span: diag.Span{Start: line.Start, End: end.Next}, Text: strings.Join(append(lines, ""), "\n")})
			if i == last {
				l.end = end.Next
			}
		case c.couldBeObeyed(line.Text):
			indent := len(line.Text) - len(strings.TrimLeft(line.Text, " \t"))
			l.edits = append(l.edits, diag.Edit{Span: line.Part(indent, indent+1), Text: "##"})
		}
	}
	if last < 0 {
		if name, _ := f.Interpreter(); name != "" {
			l.end = f.Lines[0].Next
		}
		l.edits = append(l.edits, diag.Edit{Span: diag.Span{Start: l.end, End: l.end}, Text: strings.Join(slices.Concat(placed[-1], c.guardData(), []string{""}), "\n")})
	}
	return l
}

// directiveStart is the line that an option's directive starts on.
func (c *conversion) directiveStart(o dialect.Option) int {
	i := c.file.LineAt(o.Start)
	for i > 0 && c.continues(c.file.Lines[i]) {
		i--
	}
	return i
}

// continues reports whether a line is the rest of a directive.
func (c *conversion) continues(line script.Line) bool {
	return line.IsCommand() && slices.ContainsFunc(c.Source.Options, func(o dialect.Option) bool { return line.Contains(o.Span) || o.Contains(line.Span) })
}

func (c *conversion) couldBeObeyed(text string) bool {
	text = strings.TrimLeft(text, " \t")
	if c.to.Porting.ReadsAll && strings.HasPrefix(text, "#") && strings.HasPrefix(strings.TrimLeft(text[1:], " \t"), c.to.Keyword[1:]) {
		return true
	}
	return strings.HasPrefix(text, "#SLURM ") || slices.ContainsFunc(c.Home.Dialects, func(d *dialect.Dialect) bool { return strings.HasPrefix(text, d.Keyword) })
}

// guardData returns the directive that keeps the scheduler from obeying lines of here-documents, if there are such.
func (c *conversion) guardData() []string {
	if ignore := c.to.Porting.IgnoreOthers; ignore != "" && slices.ContainsFunc(c.file.Lines, func(line script.Line) bool { return c.couldBeObeyed(line.Text) && c.body.InData(line.Span) }) {
		return []string{c.to.Keyword + " " + ignore}
	}
	return nil
}

// warnOfData is for a scheduler that cannot be kept from that.
func (c *conversion) warnOfData() {
	for _, line := range c.file.Lines {
		if c.to.Porting.ReadsAll && !c.Stays && strings.HasPrefix(strings.TrimLeft(line.Text, " \t"), c.to.Keyword) && c.body.InData(line.Span) {
			c.SayAt(line.Span, dialect.Unsolved, "%s may obey this, though it is inside a here-document; write it with a variable for the #", c.to.Title)
		}
	}
}
