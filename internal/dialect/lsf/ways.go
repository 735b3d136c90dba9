package lsf

import (
	"time"

	"berth/internal/dialect"
	"berth/internal/job"
)

// shapeOptions are written together, as memory and GPUs may be counted by the slot.
var shapeOptions = []string{"-n", "-nnodes", "-R", "-gpu"}

var says = map[dialect.Field][]string{
	dialect.Name: {"-J"}, dialect.Array: {"-J"}, dialect.Account: {"-P"}, dialect.Queue: {"-q"},
	dialect.Nodes: shapeOptions, dialect.CPUs: shapeOptions, dialect.GPUs: shapeOptions, dialect.GPUType: shapeOptions, dialect.Mem: shapeOptions,
	dialect.Exclusive: {"-x"}, dialect.Time: {"-W"}, dialect.After: {"-w"}, dialect.Output: {"-o", "-oo"},
}

var ways = dialect.Ways{
	Resource: "%s %s", Number: "$LSB_JOBID", Element: "%s[%d]%s", Path: "$PATH", Tick: time.Minute, MostIndex: 1000,
	// With no file, LSF mails its report. The elements of an array append to one.
	Report: "lsf-" + job.JobToken + ".out",
	Output: func(r job.Request) (string, string) { return r.Output, r.Error },
}
