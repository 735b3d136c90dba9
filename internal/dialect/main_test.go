package dialect_test

import (
	"flag"
	"log"
	"testing"
)

// TestMain makes the property tests repeatable. Flags on the command line still have the last word.
func TestMain(m *testing.M) {
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.nofailfile": "true"} {
		if err := flag.Set(name, value); err != nil {
			log.Fatal(err)
		}
	}
	m.Run()
}
