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
	hierarchy := env.Get(hierarchyVar)
	byTile := hierarchy == "FLAT" || hierarchy == "COMBINED"
	if !byTile {
		hierarchy = "COMPOSITE"
	}
	h := hardware{vendor: Intel, settings: []string{hierarchyVar + "=" + hierarchy, "ZE_ENABLE_PCI_ID_DEVICE_ORDER=1"}}
	cards := slices.Concat(m.glob("sys/bus/pci/drivers/i915/*:*"), m.glob("sys/bus/pci/drivers/xe/*:*"))
	slices.SortFunc(cards, func(a, b string) int { return strings.Compare(path.Base(a), path.Base(b)) })
	minor := -1
	for _, dir := range cards {
		pci, renderers := path.Base(dir), m.glob(dir+"/drm/renderD*")
		if len(renderers) == 0 {
			continue
		}
		usable := m.Access("dev/dri/"+path.Base(renderers[0])) == nil
		// The graphics in a processor sit on bus 0, and would make a laptop run one task at a time.
		if strings.HasPrefix(pci, "0000:00:") {
			if usable {
				h.unlisted++
			}
			continue
		}
		h.present = true
		if minor++; !usable {
			continue
		}
		tiles := 1
		if byTile {
			tiles = max(1, len(m.glob(dir+"/drm/card*/gt/gt[0-9]")), len(m.glob(dir+"/tile[0-9]")))
		}
		for range tiles {
			h.add(pci, "", minor)
		}
	}
	return h
}
