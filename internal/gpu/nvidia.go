package gpu

import (
	"errors"
	"io/fs"
	"path"
	"strconv"
	"strings"
)

// findNVIDIA lists GPUs in PCI order, and has CUDA number them the same way; by default it puts the
// fastest first. Indexes are used, not UUIDs, as many programs parse the variable as numbers.
func findNVIDIA(m Machine) hardware {
	h := hardware{vendor: NVIDIA, settings: []string{"CUDA_DEVICE_ORDER=PCI_BUS_ID"}}
	usable := func(minor int) bool { return m.Access("dev/nvidia"+strconv.Itoa(minor)) == nil }

	// On a machine with no display, the first program to use CUDA makes the device files.
	unmade := errors.Is(m.Access("dev/nvidiactl"), fs.ErrNotExist) && len(m.numbered("dev/nvidia")) == 0
	for _, dir := range m.glob("proc/driver/nvidia/gpus/*") {
		info := fields(m.readFile(dir+"/information"), ":")
		minor, err := strconv.Atoi(info["Device Minor"])
		if err != nil || info["GPU Excluded"] == "Yes" {
			continue
		}
		h.present, h.certain = true, true
		if unmade || usable(minor) {
			uuid := info["GPU UUID"]
			if strings.Contains(uuid, "?") { // the driver has not yet woken this GPU
				uuid = ""
			}
			h.add(path.Base(dir), uuid, minor)
		}
	}
	if h.present {
		return h
	}

	// Some containers have the device files and not the driver's folder.
	for _, minor := range m.numbered("dev/nvidia") {
		if h.present = true; usable(minor) {
			h.add("", "", minor)
		}
	}
	return h
}
