package pbs

import (
	"strings"

	"berth/internal/diag"
	"berth/internal/dialect"
	"berth/internal/mask"
)

// checkSteps looks at the lists of CPUs that PALS's mpiexec is given.
func checkSteps(h *dialect.Header, facts dialect.Facts) {
	for _, c := range h.File.Body().Commands {
		if facts.Machine == nil || !c.Is("mpiexec", "mpirun") {
			continue
		}
		for i, word := range c.Words[1:] {
			head, list, ok := strings.Cut(word.Text, "list:")
			if !ok || word.Open || !strings.Contains(c.Words[i].Text+head, "cpu-bind") || strings.Contains(head, "gpu") {
				continue
			}
			if readings, err := mask.Read(":"+list, mask.AsList); err == nil {
				h.CheckCPUs(word.Span, readings[0].Groups, facts.Machine, diag.Warning)
			}
		}
	}
}
