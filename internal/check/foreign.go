package check

import (
	"slices"
	"strings"

	"berth/internal/diag"
	"berth/internal/dialect"
	"berth/internal/script"
)

// checkOtherDirectives looks at the dialects that the script has beside its own, or in place of its target's.
func (in *inspection) checkOtherDirectives(lines map[*dialect.Dialect][]script.Line) {
	own := lines[in.dialect]
	if target := in.Target; target != nil && target != in.dialect && in.dialect != in.Portable {
		where := "--scheduler names"
		if in.Site != nil && in.Site.Scheduler == target.Name {
			where = in.Site.Name + " runs"
		}
		in.Add(diag.Broken, "other-scheduler", own[0].Span, "these are directives of %s, and %s %s", in.dialect.Title, where, target.Title).
			Hint("rewrite them as %s lines; --site none checks the script for its own scheduler", target.Keyword)
	}
	for _, other := range in.Dialects {
		if other == in.dialect || len(lines[other]) == 0 {
			continue
		}
		at, obeyed := lines[other][0].Span, slices.Contains(in.dialect.Obeys, other.Name)
		// A script may have a whole header for each of two schedulers. A few lines are left over from one.
		if lost := in.askedOnlyBy(other, obeyed); lost != nil && len(lines[other]) < len(own) {
			in.Add(diag.Broken, "other-scheduler", *lost, "%s does not get this from a directive of %s, and no %s line asks for it", in.dialect.Title, other.Title, in.dialect.Keyword).
				Hint("rewrite it as a %s line", in.dialect.Keyword)
		} else if obeyed {
			in.Add(diag.Warning, "other-scheduler", at, "%s obeys %s lines too, in part, and they may overrule its own", in.dialect.Title, other.Keyword).
				Hint("remove them, or turn them off with a second #")
		} else {
			in.Add(diag.Warning, "other-scheduler", at, "%s ignores directives of %s", in.dialect.Title, other.Title).Hint("remove them, unless the script is for both")
		}
	}
}

// askedOnlyBy returns the place where another dialect's lines ask for something that the job will not get.
func (in *inspection) askedOnlyBy(other *dialect.Dialect, obeyed bool) *diag.Span {
	theirs := other.Read(in.File, dialect.Facts{})
	fields := []dialect.Field{dialect.GPUs, dialect.Time, dialect.Mem, dialect.Array}
	if obeyed {
		fields = fields[:1]
	}
	for _, field := range fields {
		_, ours := in.Option(string(field))
		if _, given := theirs.Option(string(field)); given && !ours {
			return new(theirs.At(field))
		}
	}
	return nil
}

// checkOtherVariables looks for those that only another scheduler sets.
func (in *inspection) checkOtherVariables(body *script.Body, lines map[*dialect.Dialect][]script.Line) {
	for _, other := range in.Dialects {
		if other == in.dialect || other == in.Portable || len(lines[other]) > 0 {
			continue
		}
		uses := slices.DeleteFunc(slices.Clone(body.Uses), func(u script.Use) bool {
			return body.Sets(u.Name) || !slices.ContainsFunc(other.Variables, func(prefix string) bool { return strings.HasPrefix(u.Name, prefix) })
		})
		if slices.ContainsFunc(uses, func(u script.Use) bool { return u.InTest && !u.Guarded }) {
			continue // the script asks which scheduler it is under
		}
		said := map[string]bool{}
		for _, u := range uses {
			if u.Guarded || said[u.Name] {
				continue
			}
			printed := u.In != nil && u.In.Is("echo", "printf") && !u.Captured
			certain := !u.Conditional && in.dialect != in.Portable && !printed
			said[u.Name] = certain
			f := in.Add(diag.Broken.If(certain), "other-variable", u.Span, "%s is set by %s, and is empty under %s", u.Name, other.Title, in.dialect.Title)
			if in.dialect == in.Portable {
				f.Message = u.Name + " is set only by " + other.Title
			}
			f.Hint("berth info gives a job's hosts and counts under any scheduler")
			for meaning, names := range other.Spelling {
				if own := in.dialect.Spelling[meaning]; own != nil && slices.Contains(names, u.Name) && meaning != dialect.Hosts {
					f.Hint("write $%s", own[0])
				}
			}
		}
	}
}
