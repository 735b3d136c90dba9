package topo

import (
	"io/fs"
	"path"
	"strconv"
	"strings"

	"berth/internal/job"
)

// Memory is the machine's memory or the lowest limit of this process's cgroups, whichever is less.
// It is 0 if neither can be read.
func Memory(root fs.FS) job.Size {
	var least job.Size
	consider := func(text string, unit job.Size) {
		if n, err := strconv.ParseInt(strings.TrimSpace(text), 10, 64); err == nil && n > 0 && (least == 0 || job.Size(n)*unit < least) {
			least = job.Size(n) * unit
		}
	}
	read := func(name string) string {
		data, _ := fs.ReadFile(root, name) // a missing file is no limit
		return string(data)
	}
	if _, rest, ok := strings.Cut(read("proc/meminfo"), "MemTotal:"); ok {
		total, _, _ := strings.Cut(rest, "kB")
		consider(total, job.KiB)
	}
	for line := range strings.Lines(read("proc/self/cgroup")) {
		_, rest, _ := strings.Cut(strings.TrimSpace(line), ":")
		controller, group, _ := strings.Cut(rest, ":")
		file, limits := map[string]string{"": "memory.max", "memory": "memory.limit_in_bytes"}[controller]
		for group = path.Clean("/" + group); limits; group = path.Dir(group) {
			consider(read(path.Join("sys/fs/cgroup", controller, group, file)), 1)
			limits = group != "/"
		}
	}
	return least
}
