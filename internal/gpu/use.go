package gpu

import (
	"strconv"
	"strings"
)

// UseQuery is the command that prints how busy each of NVIDIA's GPUs is, again and again.
var UseQuery = []string{"nvidia-smi", "--query-gpu=index,uuid,pci.bus_id,utilization.gpu", "--format=csv,noheader,nounits", "--loop-ms=500"}

// A Use is the part of the last moments for which a GPU was working.
type Use struct {
	Device  int // its place in the set
	Percent int // or [UnknownUse]
}

// UnknownUse is that of a GPU that does not say, as one that is cut into MIG instances.
const UnknownUse = -1

// ParseUse reads a line that [UseQuery] has printed.
func (s *Set) ParseUse(line string) (uses []Use) {
	row := strings.Split(strings.ToLower(strings.TrimSpace(line)), ", ")
	for i, d := range s.Devices {
		if len(row) == 4 && d.isListedAs(row[0], row[1], row[2]) {
			uses = append(uses, Use{i, percent(row[3])})
		}
	}
	return uses
}

// ReadUse is for the GPUs whose driver says it in a file, as AMD's does.
func (s *Set) ReadUse(m Machine) (uses []Use) {
	for i, d := range s.Devices {
		uses = append(uses, Use{i, percent(m.readFile("sys/bus/pci/devices/" + d.PCI + "/gpu_busy_percent"))})
	}
	return uses
}

func percent(text string) int {
	n, err := strconv.Atoi(strings.Trim(text, " %\n"))
	if err != nil || n < 0 || n > 100 {
		return UnknownUse
	}
	return n
}
