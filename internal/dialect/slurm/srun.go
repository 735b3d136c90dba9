// Package slurm knows Slurm's spelling: its variables, its srun lines and what its commands print.
// It starts nothing.
package slurm

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"berth/internal/job"
	"berth/internal/shell"
)

// srun's options that take a value, which may be the next word.
const shortWithValue = "AbBcCdDeGiJLmMnNopqrStTwWx"

var longWithValue = strings.Fields(`account acctg-freq begin chdir cluster-constraint clusters comment
	constraint container core-spec cores-per-socket cpu-bind cpu_bind cpu-freq cpus-per-gpu cpus-per-task
	deadline dependency distribution epilog error exclude export extra-node-info gpu-bind gpu-freq gpus
	gpus-per-node gpus-per-socket gpus-per-task gres gres-flags het-group hint input job-name jobid
	licenses mail-type mail-user mem mem-bind mem-per-cpu mem-per-gpu mincpus mpi network nodefile
	nodelist nodes ntasks ntasks-per-core ntasks-per-gpu ntasks-per-node ntasks-per-socket open-mode
	output partition profile prolog qos relative reservation signal sockets-per-node task-epilog
	task-prolog threads threads-per-core time time-min tmp tres-bind tres-per-task wait wckey`)

var longNames = map[byte]string{'n': "ntasks", 'c': "cpus-per-task", 'G': "gpus"}

// Unwrap rewrites a call of srun for a task file. It reports how many of the call's first words to
// drop, what to write in their place, and the options of a #BERTH line that ask for what srun did.
func Unwrap(call shell.Call) (drop int, instead string, needs []string) {
	drop, options := srunOptions(call)
	count := func(name string) int { // the N of "N" or "gpu:a100:N", or 0
		value := options[name]
		n, _ := strconv.Atoi(value[strings.LastIndexByte(value, ':')+1:])
		return n
	}
	ranks := max(count("ntasks"), 1)
	if ranks > 1 {
		instead = fmt.Sprintf("mpirun -np %d ", ranks)
	}
	gpus := max(count("gpus"), count("gpus-per-node"), count("gpus-per-task")*ranks)
	if strings.HasPrefix(options["gres"], "gpu") {
		gpus = max(gpus, count("gres"))
	}
	if gpus > 1 {
		needs = append(needs, fmt.Sprintf("--%s %d", job.GPUsOption, gpus))
	}
	if cpus := max(count("cpus-per-task"), 1) * ranks; cpus > 1 {
		needs = append(needs, fmt.Sprintf("--%s %d", job.CPUsOption, cpus))
	}
	if mem := options["mem"]; mem != "" && mem != "0" {
		if count("mem") > 0 {
			mem += "M"
		}
		needs = append(needs, fmt.Sprintf("--%s %s", job.MemOption, mem))
	}
	return drop, instead, needs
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
