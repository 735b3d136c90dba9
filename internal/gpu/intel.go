package gpu

import (
	"path"
	"slices"
	"strings"

	"berth/internal/environ"
)

const hierarchyVar = "ZE_FLAT_DEVICE_HIERARCHY"

// findIntel lists cards in PCI order, or their tiles if the environment makes each tile a device.
// The runtime's default for that has changed, so tasks are told which is meant.
func findIntel(m Machine, env environ.Env) hardware {
	h := hardware{vendor: Intel, settings: []string{hierarchyVar + "=COMPOSITE", "ZE_ENABLE_PCI_ID_DEVICE_ORDER=1"}}
	byTile := slices.Contains([]string{"FLAT", "COMBINED"}, env.Get(hierarchyVar))
	minor := -1
	for _, driver := range []string{"i915", "xe"} {
		for _, dir := range m.glob("sys/bus/pci/drivers/" + driver + "/*:*") {
			pci := path.Base(dir)
			renderers := m.glob(dir + "/drm/renderD*")
			// The graphics in a processor sit on bus 0, and would make a laptop run one task at a time.
			if len(renderers) == 0 || strings.HasPrefix(pci, "0000:00:") {
				continue
			}
			h.present = true
			if minor++; m.Access("dev/dri/"+path.Base(renderers[0])) != nil {
				continue
			}
			tiles := 1
			if byTile {
				tiles = max(1, len(m.glob(dir+"/drm/card*/gt/gt[0-9]")), len(m.glob(dir+"/tile[0-9]")))
			}
			for range tiles {
				h.add(pci, minor)
			}
		}
	}
	return h
}
