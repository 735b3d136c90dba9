package submit

import (
	"path"
	"slices"

	"berth/internal/check"
	"berth/internal/job"
	"berth/internal/script"
)

// Enclosure is how a job's work gets a container or a pack, which no lines of bash can set up.
type Enclosure struct {
	// Whole is true if all the work runs in them, on the first node. Otherwise they are left to the berth commands in it.
	Whole         bool
	Note, Warning string
}

// Enclose leaves a container to berth's own commands if there are any, as they could not reach the scheduler from inside it.
func Enclose(s job.Software, w Work) (e Enclosure) {
	if s.Container == "" && s.Pack == "" {
		return e
	}
	var spreads, binds bool
	var launcher string
	for _, c := range w.commands().Body().Commands {
		calls := func(names ...string) bool {
			i := slices.IndexFunc(c.Words, func(word script.Word) bool { return path.Base(word.Text) == "berth" })
			return i >= 0 && slices.ContainsFunc(c.Words[i:], func(word script.Word) bool { return slices.Contains(names, word.Text) })
		}
		if spreads, binds = spreads || calls("run", "launch"), binds || calls("exec"); check.IsLauncher(c) && (!calls("exec") || s.Pack != "") {
			launcher = c.Program()
		}
	}
	switch {
	case s.Container != "" && (spreads || binds):
		if w.Script != nil {
			e.Note = "the container goes around what berth starts, and the rest of the script runs outside it"
		}
	default:
		e.Whole = w.Script != nil || !spreads
	}
	if launcher != "" && s.Pack != "" {
		e.Warning = "what " + launcher + " starts on other nodes will not find the pack; berth launch and berth run unpack it on all"
	} else if launcher != "" {
		e.Warning = "what " + launcher + " starts will not be in the container; put berth exec -- before the program"
	}
	return e
}
