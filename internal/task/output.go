package task

import (
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"berth/internal/diag"
)

// setOutput checks that pattern gives each task a file of its own.
func (l *List) setOutput(pattern string) (err error) {
	if l.output, err = l.values.template(pattern, "id", "attempt", "node"); err != nil {
		return diag.Errorf("%w", err).Hint("an output pattern may also use {id}, {attempt} and {node}")
	}
	if slices.ContainsFunc(l.output.holes, func(h hole) bool { return h.index == l.values.width() }) {
		return nil // it has {id}
	}
	taken := make(map[string]bool, len(l.Tasks))
	for _, t := range l.Tasks {
		path := l.OutputPath(t, 0, 1, "node")
		if taken[path] {
			return diag.Errorf("several tasks would write to %s", path).Hint("put {id} in the pattern")
		}
		taken[path] = true
	}
	return nil
}

// OutputPath returns the file for one attempt's output, or "" if the source has no pattern. A value
// never adds a folder to the path or leads out of one.
func (l *List) OutputPath(t Task, id, attempt int, node string) string {
	if l.output.pieces == nil {
		return ""
	}
	row := append(l.values.row(int(t.combo)), strconv.Itoa(id), strconv.Itoa(attempt), node)
	return l.output.fill(func(i int) string {
		value := l.output.holes[i].value(row)
		if strings.Trim(value, ".") == "" {
			return strings.Repeat("_", max(len(value), 1))
		}
		return strings.ReplaceAll(value, "/", "_")
	})
}

// OutputDir returns the folder that holds all the files of the output pattern, or "".
func (l *List) OutputDir() string {
	if l.output.pieces == nil {
		return ""
	}
	return filepath.Dir(l.output.pieces[0])
}
