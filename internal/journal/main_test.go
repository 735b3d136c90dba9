package journal_test

import (
	"flag"
	"os"
	"testing"
)

// TestMain makes the property tests repeatable. Pass -rapid.seed=0 for fresh cases.
func TestMain(m *testing.M) {
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": "30", "rapid.nofailfile": "true"} {
		if err := flag.Set(name, value); err != nil {
			panic(err)
		}
	}
	os.Exit(m.Run())
}
