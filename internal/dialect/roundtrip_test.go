package dialect_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"berth/internal/dialect"
	"berth/internal/dialect/berth"
	"berth/internal/dialect/lsf"
	"berth/internal/dialect/pbs"
	"berth/internal/dialect/slurm"
	"berth/internal/job"
	"berth/internal/script"
)

func requests(t *rapid.T) (r job.Request) {
	maybe := func(label string) bool { return rapid.Bool().Draw(t, label) }
	count := func(label string, most int) int { return rapid.IntRange(1, most).Draw(t, label) }
	optional := func(label string, most int) int { return rapid.IntRange(0, 1).Draw(t, label) * count(label, most) }
	text := func(label, pattern string) string { return rapid.StringMatching("|"+pattern).Draw(t, label) }
	amount := func(label string, unit job.Size, most int, pers ...job.Per) job.Amount {
		if maybe(label) {
			return job.Amount{}
		}
		return job.Each(rapid.SampledFrom(pers).Draw(t, label), unit*job.Size(count(label, most)))
	}
	const word, anything = `[a-z][a-z0-9_]{0,6}`, `[a-zé0-9 .,#'"&;=*\\\n-]{1,8}`
	r.Name, r.Account, r.QOS, r.MailTo = text("name", anything), text("account", word), text("qos", word), text("mail", word+`@example\.org`)
	r.Output, r.Dir = text("output", `(logs/)?[a-z #]{1,3}(\{job\})?(\{index\})?(\{name\})?`), text("folder", "/"+anything)
	r.Queues = strings.Fields(text("queues", word+"( "+word+")?"))
	r.Nodes = optional("nodes", 8)
	if maybe("tasks for each node") {
		r.TasksPerNode = optional("tasks", 8)
	} else {
		r.Tasks = optional("tasks", 8) * max(1, r.Nodes)
	}
	r.GPUs = amount("GPUs", 1, 8, job.PerJob, job.PerNode, job.PerTask)
	if r.GPUs.Per == job.PerJob {
		r.GPUs.N *= int64(max(1, r.Nodes))
	}
	cpuPers, memPers := []job.Per{job.PerJob, job.PerNode, job.PerTask}, []job.Per{job.PerJob, job.PerNode, job.PerCPU}
	if r.GPUs.Asked() {
		r.GPUType, cpuPers, memPers = text("type", word), append(cpuPers, job.PerGPU), append(memPers, job.PerGPU)
	}
	r.CPUs = amount("CPUs", 1, 16, cpuPers...)
	if r.CPUs.Per == job.PerJob || r.CPUs.Per == job.PerNode { // there is one for each task
		r.CPUs.N *= int64(max(1, r.Tasks, r.TasksPerNode) * max(1, r.Nodes))
	}
	r.Mem = amount("memory", rapid.SampledFrom([]job.Size{job.KiB, job.MiB, job.GiB}).Draw(t, "unit"), 2000, memPers...)
	r.Scratch = amount("scratch", job.GiB, 100, job.PerNode)
	r.Exclusive, r.Mail = maybe("exclusive"), job.Mail{Begin: maybe("begin"), End: maybe("end"), Fail: maybe("fail")}
	r.Time = time.Duration(optional("time", 5000)) * rapid.SampledFrom([]time.Duration{time.Second, time.Minute}).Draw(t, "unit")
	r.Array, _ = job.ParseArray(text("array", `([0-9]|[0-9]-[1-9][0-9](:[2-5])?)(,[1-9][0-9]{2})?(%[1-9])?`))
	for i := range optional("dependencies", 2) {
		r.After = append(r.After, job.Dependency{On: rapid.SampledFrom([]job.Outcome{job.Started, job.Succeeded, job.Failed, job.Ended}).Draw(t, "on"), Job: fmt.Sprint(100 + i)})
	}
	r.Modules = strings.Fields(text("modules", word+`/[0-9]\.[0-9]`))
	return r
}

// meaning is what a request comes to, under the names that its losses would have. A job that asks for no
// CPUs gets one for each task.
func meaning(r job.Request) map[dialect.Field]any {
	t := r.Totals()
	if r.Name == "job" { // which LSF's arrays are given if they have none
		r.Name = ""
	}
	return map[dialect.Field]any{
		"name": r.Name, "account": r.Account, "qos": r.QOS, "queue": strings.Join(r.Queues, ","), "mail": fmt.Sprint(r.Mail, r.MailTo), "output": r.Output, "folder": r.Dir,
		"nodes": t.Nodes, "cpus": max(t.CPUs, t.Tasks), "gpus": t.GPUs, "mem": t.Mem, "scratch": t.Scratch, "GPU type": r.GPUType, "exclusive": r.Exclusive,
		"time": r.Time, "array": r.Array.Indexes() + r.Array.Limit(), "after": fmt.Sprint(r.After), "set-up": fmt.Sprint(r.Modules),
	}
}

// countedBy gives the parts whose loss changes another.
var countedBy = map[dialect.Field][]dialect.Field{"mem": {"cpus", "gpus", "nodes"}, "cpus": {"gpus", "nodes"}, "GPU type": {"gpus"}}

var writers = []struct {
	*dialect.Dialect
	dialect.Facts
}{
	{Dialect: slurm.Dialect}, {Dialect: pbs.Dialect}, {Dialect: lsf.Dialect}, {Dialect: berth.Dialect},
	{pbs.Dialect, dialect.Facts{JobWide: true}}, {lsf.Dialect, dialect.Facts{MemPer: job.PerTask}},
}

func TestAnOrdinaryRequestLosesNothing(t *testing.T) {
	r := job.Request{
		Name: "train", Account: "ab12", Queues: []string{"gpu"}, Time: 90 * time.Minute, After: []job.Dependency{{On: job.Succeeded, Job: "7"}},
		CPUs: job.Each(job.PerJob, 24), GPUs: job.Each(job.PerJob, 8), Mem: job.Each(job.PerJob, 48*job.GiB), Array: job.Array{Ranges: []job.Range{{First: 1, Last: 9, Step: 2}}},
	}
	for _, c := range writers {
		if r.Nodes = 2; c.JobWide {
			r.Nodes = 0
		}
		if w := c.Write(r, c.Facts); w.Losses != nil {
			t.Errorf("%s loses %v", c.Name, w.Losses)
		}
	}
}

func TestWhatIsWrittenIsReadBackOrReportedLost(t *testing.T) {
	for _, c := range writers {
		t.Run(c.Name, rapid.MakeCheck(func(t *rapid.T) {
			request := requests(t)
			written := c.Write(request, c.Facts)
			text := "#!/bin/bash\n" + strings.Join(written.Lines, "\n") + "\n./simulate\n"
			h := c.Read(script.New("job.sh", text), c.Facts)
			for _, f := range h.Findings {
				if f.Severity.IsError() {
					t.Fatalf("%s in\n%s", f.Message, text)
				}
			}
			got := meaning(h.Request)
			for field, want := range meaning(request) {
				lost := slices.ContainsFunc(written.Losses, func(l dialect.Loss) bool { return l.Field == field || slices.Contains(countedBy[field], l.Field) })
				if open := want == int64(0) || want == job.Size(0); got[field] != want && !lost && !open {
					t.Fatalf("the %s is %v, want %v; the losses are %v in\n%s", field, got[field], want, written.Losses, text)
				}
			}
		}))
	}
}
