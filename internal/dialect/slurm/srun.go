// Package slurm knows Slurm's spelling: its variables, its srun lines and what its commands print.
// It starts nothing.
package slurm

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"berth/internal/diag"
	"berth/internal/job"
	"berth/internal/shell"
)

// srun's options that take a value, which may be the next word.
const shortWithValue = "AbBcCdDeFGiJLmMnNopqrStTwWx"

var longWithValue = strings.Fields(`account acctg-freq begin chdir cluster-constraint clusters comment
	constraint container core-spec cores-per-socket cpu-bind cpu_bind cpu-freq cpus-per-gpu cpus-per-task
	deadline dependency distribution epilog error exclude export extra-node-info gpu-bind gpu-freq gpus
	gpus-per-node gpus-per-socket gpus-per-task gres gres-flags het-group hint input job-name jobid
	licenses mail-type mail-user mem mem-bind mem-per-cpu mem-per-gpu mincpus mpi network nodefile
	nodelist nodes ntasks ntasks-per-core ntasks-per-gpu ntasks-per-node ntasks-per-socket open-mode
	output partition profile prolog qos relative reservation signal sockets-per-node task-epilog
	task-prolog threads threads-per-core time time-min tmp tres-bind tres-per-task wait wckey
	accel-bind bb bbf extra gid mcs-label msg-timeout prefer priority segment switches thread-spec uid`)

var longNames = map[byte]string{
	'n': "ntasks", 'N': "nodes", 'c': "cpus-per-task", 'G': "gpus",
	'D': "chdir", 'i': "input", 'o': "output", 'e': "error", 't': "time",
}

// effects are the options that change what a program does, and how to get each without srun.
var effects = []struct{ option, instead string }{
	{"chdir", "start the line with cd FOLDER &&"},
	{"export", "put NAME=VALUE before the program"},
	{"input", "add <FILE"},
	{"output", "add >FILE, or give berth run --output"},
	{"error", "add 2>FILE"},
	{"time", "give berth run --timeout"},
}

// Unwrap rewrites a call of srun for a task file. It reports how many of the call's first words to
// drop, what to write in their place, the options of a #BERTH line that ask for what srun did, and
// advice on the options that are lost.
func Unwrap(call shell.Call) (drop int, instead string, needs, advice []string) {
	drop, options := srunOptions(call)
	for _, e := range effects {
		if value := options[e.option]; value != "" && (e.option != "export" || strings.Contains(value, "=")) {
			advice = append(advice, fmt.Sprintf("that leaves out --%s=%s; %s", e.option, diag.Clip(value, 60), e.instead))
		}
	}
	ask := func(option string, value any) {
		if new(job.Needs).Set(option, fmt.Sprint(value)) == nil { // advise nothing that would be refused
			needs = append(needs, fmt.Sprintf("--%s %v", option, value))
		}
	}

	nodes := max(count(options["nodes"]), 1)
	ranks := cmp.Or(count(options["ntasks"]), count(options["ntasks-per-node"])*nodes, 1)
	if ranks > 1 {
		instead = fmt.Sprintf("mpirun -np %d ", ranks)
	}
	gpusPerNode := count(options["gpus-per-node"])
	for item := range strings.SplitSeq(options["gres"], ",") {
		if strings.HasPrefix(item, "gpu:") {
			gpusPerNode += count(item)
		}
	}
	gpus := max(count(options["gpus"]), gpusPerNode*nodes, count(options["gpus-per-task"])*ranks)
	if gpus > 1 {
		ask(job.GPUsOption, gpus)
	} else if slices.Contains([]string{"none", "gpu:0"}, options["gres"]) || options["gpus"] == "0" {
		ask(job.GPUsOption, 0)
	}
	gpus = max(gpus, 1)
	cpus := max(count(options["cpus-per-task"])*ranks, count(options["cpus-per-gpu"])*gpus, ranks)
	if cpus > 1 {
		ask(job.CPUsOption, cpus)
	}
	mem := max(mebibytes(options["mem"])*nodes, mebibytes(options["mem-per-cpu"])*cpus, mebibytes(options["mem-per-gpu"])*gpus)
	if mem > 0 && mem%1024 == 0 {
		ask(job.MemOption, fmt.Sprintf("%dG", mem/1024))
	} else if mem > 0 {
		ask(job.MemOption, fmt.Sprintf("%dM", mem))
	}
	return drop, instead, needs, advice
}

// count returns the N of "N" or "gpu:a100:N", and 0 for anything else, such as a variable.
func count(value string) int {
	n, err := strconv.ParseUint(value[strings.LastIndexByte(value, ':')+1:], 10, 16)
	if err != nil {
		return 0
	}
	return int(n)
}

// mebibytes reads one of srun's sizes, where M is the default unit, and returns 0 if it cannot.
func mebibytes(value string) int {
	size, err := job.ParseSize(value)
	if err != nil {
		size, _ = job.ParseSize(value + "M")
	}
	return int((size + job.MiB - 1) / job.MiB)
}

// srunOptions reads the options of a call, and returns the index of the program that it starts.
func srunOptions(call shell.Call) (program int, options map[string]string) {
	options = map[string]string{}
	i := 1
	for ; i < len(call) && strings.HasPrefix(call[i].Text, "-"); i++ {
		word := call[i].Text
		if word == "--" {
			return i + 1, options
		}
		var name, value string
		var wantsNext bool
		if long, ok := strings.CutPrefix(word, "--"); ok {
			name, value, ok = strings.Cut(long, "=")
			wantsNext = !ok && slices.Contains(longWithValue, name)
		} else if at := strings.IndexAny(word, shortWithValue); at > 0 {
			name, value = longNames[word[at]], word[at+1:]
			wantsNext = value == ""
		}
		if wantsNext && i+1 < len(call) {
			i++
			value = call[i].Text
		}
		options[name] = value
	}
	return i, options
}
