package berth

import (
	"strings"

	"berth/internal/dialect"
	"berth/internal/job"
)

var porting = dialect.Porting{
	Topics: map[dialect.Field]string{
		dialect.Name: "name", dialect.Account: "account", dialect.Queue: "queue", dialect.QOS: "qos", dialect.Nodes: "nodes", dialect.Tasks: "cpus", dialect.CPUs: "cpus",
		dialect.GPUs: "gpus gpus-per-node gpu-type", dialect.Mem: "mem", dialect.Scratch: "scratch-size", dialect.Exclusive: "exclusive", dialect.Time: "time",
		dialect.Array: "array", dialect.After: "after", dialect.Output: "output", dialect.SetUp: strings.Join(job.SoftwareOptions, " ") + " continue",
	},
	Understand: understand, Show: []string{"berth status"}, Cancel: []string{"berth cancel"},
	OwnID: `"$(berth info job-id)"`, Arguments: true, Express: express, Value: value, Hosts: func(dialect.Shape) string { return "berth info hosts" },
}

// understand leaves the native options, as only the target can tell which are its own.
func understand(s *dialect.Sense) {
	s.Joined, s.Appends = true, true
	if s.Output == "" || strings.HasSuffix(s.Output, "/") {
		if s.Output += job.NameToken + "-" + job.JobToken; s.Array.Size() > 0 {
			s.Output += "-" + job.IndexToken
		}
		s.Output += ".log"
	}
}

func express(s *dialect.Sense, _ dialect.Facts) []string {
	if s.Isolated {
		s.Say(dialect.Environment, dialect.Approximated, "the job gets all the submitter's variables")
	}
	if s.Output != "" && !s.Appends && !strings.Contains(s.Output, job.JobToken) {
		s.Say(dialect.Output, dialect.Approximated, "the log is appended to, and not replaced")
	}
	return nil
}

func value(m dialect.Meaning, _ dialect.Shape) string {
	asked := func(fact string) string { return "$(berth info " + fact + ")" }
	return map[dialect.Meaning]string{
		dialect.ArrayID: "$(berth info job-id | grep -o '^[0-9]*')", dialect.SubmitDir: "$(pwd)", dialect.ArrayIndex: "$BERTH_ARRAY_INDEX",
		dialect.NodeTotal: asked("nodes"), dialect.CPUTotal: asked("cpus"), dialect.CPUsOnNode: asked("cpus-on-node"),
		dialect.GPUTotal: asked("gpus"), dialect.GPUsOnNode: asked("gpus-on-node"), dialect.GPUList: asked("gpu-ids"),
	}[m]
}
