package main

import (
	"flag"
	"fmt"
	"os"
	"strings"
	"testing"

	"berth/internal/check"
)

var update = flag.Bool("update", false, "write docs/rules.md anew")

func TestTheReferenceOfRulesIsCurrent(t *testing.T) {
	t.Parallel()
	const path = "../../docs/rules.md"
	want := "# Rules of berth check\n\n`berth check --explain RULE` prints each of these. `make docs` writes this page from `internal/check/rules.txt`.\n"
	cmd := berth(t, t.TempDir(), "check", "--explain")
	for _, rule := range check.Rules() {
		explain := *cmd
		explain.Args = append(explain.Args, rule.ID)
		page, err := explain.Output()
		if err != nil {
			t.Fatal(rule.ID, err)
		}
		want += fmt.Sprintf("\n## %s\n\nFinds %s.%s", rule.ID, rule.Summary, strings.TrimPrefix(string(page), rule.ID+": "+rule.Summary))
	}
	if *update {
		write(t, path, want)
	}
	if got, err := os.ReadFile(path); err != nil || string(got) != want {
		t.Errorf("docs/rules.md is out of date; run make docs (%v)", err)
	}
}
