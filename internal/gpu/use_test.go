package gpu

import (
	"fmt"
	"testing"
	"testing/fstest"
)

func TestParseUse(t *testing.T) {
	s := Set{Devices: []Device{{ID: "0", PCI: "0000:c1:00.0"}, {ID: "GPU-ab"}, {ID: "2"}}}
	for line, want := range map[string]string{
		"1, GPU-ff, 00000000:C1:00.0, 97\n":       "[{0 97}]",
		"0, GPU-AB12, 00000000:83:00.0, 0 %":      "[{1 0}]",
		"2, GPU-cd, 00000000:84:00.0, [N/A]":      "[{2 -1}]",
		"Unable to determine the device's handle": "[]",
	} {
		if got := fmt.Sprint(s.ParseUse(line)); got != want {
			t.Errorf("%q gave %s, want %s", line, got, want)
		}
	}
}

func TestReadUse(t *testing.T) {
	s := Set{Devices: []Device{{PCI: "0000:c1:00.0"}, {PCI: "0000:c6:00.0"}}}
	m := Machine{Root: fstest.MapFS{"sys/bus/pci/devices/0000:c1:00.0/gpu_busy_percent": {Data: []byte("42\n")}}}
	if got := fmt.Sprint(s.ReadUse(m)); got != "[{0 42} {1 -1}]" {
		t.Error(got)
	}
}
