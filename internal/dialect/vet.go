package dialect

import (
	"strings"
	"time"

	"berth/internal/diag"
	"berth/internal/job"
	"berth/internal/lazy"
	"berth/internal/mask"
	"berth/internal/script"
	"berth/internal/topo"
)

// mangledShebang matches what was meant as one: #/bin/bash, # !/bin/bash, !/bin/bash, #!bin/bash and so on.
var mangledShebang = lazy.Regexp(`^\s*(?:#\s*!?|!#?)\s*/?((?:usr/)?bin/(?:env +)?[a-z]*sh\b.*)$`)

// CheckStart looks at the line ends and at the first line, which must be a #! if needed.
func (h *Header) CheckStart(needed bool) {
	f := h.File
	first := f.Lines[0]
	if strings.HasPrefix(f.Text, script.ByteOrderMark) {
		mark := diag.Span{End: len(script.ByteOrderMark)}
		h.Add(diag.Refused, "byte-order-mark", mark, "the file starts with a byte-order mark, which hides its first line and with it the directives").
			Hint("save it as UTF-8 without one").Fix(mark, "")
	}
	h.checkLineEnds()
	if strings.HasPrefix(first.Text, "#!") && strings.HasPrefix(strings.TrimLeft(first.Text[2:], blanks), "/") {
		return
	}
	for i, line := range f.Lines {
		if m := mangledShebang().FindStringSubmatch(line.Text); m != nil {
			h.reportShebang(i, "#!/"+m[1], needed)
			return
		}
		if line.IsCommand() || strings.HasPrefix(line.Text, h.keyword) {
			break
		}
	}
	if needed && !strings.HasPrefix(first.Text, "#!") {
		h.Add(diag.Refused, "shebang", first.Span, "the script does not start with #!").Hint("add #!/bin/bash as its first line").Fix(first.Part(0, 0), "#!/bin/bash\n")
	}
}

func (h *Header) reportShebang(index int, meant string, needed bool) {
	line, start := h.File.Lines[index], h.File.Lines[0].Part(0, 0)
	if index > 0 {
		h.Add(diag.Refused.If(needed), "shebang", start.To(h.File.Lines[0].Span), "#! counts only on the first line, and here it is on line %d", index+1).Hint("move it to the top").
			Fix(start, meant+"\n").Fix(diag.Span{Start: line.Start, End: line.Next}, "")
		return
	}
	// An interpreter that is not there stops the job under any scheduler.
	h.Add(diag.Broken.If(needed || strings.HasPrefix(line.Text, "#!")), "shebang", line.Span, "this is not a working #! line").Hint("write %s", meant).Fix(line.Span, meant)
}

func (h *Header) checkLineEnds() {
	var found *diag.Finding
	for _, line := range h.File.Lines {
		end := diag.Span{Start: line.End, End: line.Next}
		if !strings.Contains(h.File.At(end), "\r") {
			continue
		}
		if found == nil {
			found = h.Add(diag.Refused, "line-ends", diag.Span{Start: line.End, End: line.End + 1}, "the lines end in carriage returns, as on Windows").Hint("save the file with Unix line ends")
		}
		found.Fix(end, "\n")
	}
}

// ShortTime notes a time of minutes and seconds, whose author may have meant hours and minutes.
func (h *Header) ShortTime(o *Option, d time.Duration) {
	if d > 0 && d < 10*time.Minute {
		h.Add(diag.Note, "bad-time", o.Value.Span, "%s is minutes and seconds: %s", o.Value.Text, job.FormatDuration(d)).Hint("for hours and minutes, write %s:00", o.Value.Text)
	}
}

// CheckCPUs reports ranks' CPUs that a node does not have, or keeps for the system.
func (h *Header) CheckCPUs(at diag.Span, ranks []mask.Set, m *topo.Machine, severity diag.Severity) {
	all := mask.Of().Union(ranks...)
	if absent := all.Difference(m.CPUs()); !absent.IsEmpty() {
		h.Add(diag.Warning, "reserved-cores", at, "the site's node has no CPU %s", diag.Clip(absent.String(), 60)).Hint("berth topo draws the node")
	} else if reserved := all.Intersection(m.Reserved); !reserved.IsEmpty() {
		h.Add(severity, "reserved-cores", at, "the site keeps CPU %s for the system", reserved).Hint("berth bind prints a list without them, and berth exec needs none")
	}
}
