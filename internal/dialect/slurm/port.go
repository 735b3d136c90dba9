package slurm

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"berth/internal/diag"
	"berth/internal/dialect"
	"berth/internal/job"
	"berth/internal/lazy"
	"berth/internal/script"
)

var spelling = map[dialect.Meaning][]string{
	dialect.JobID: {"SLURM_JOB_ID", "SLURM_JOBID"}, dialect.JobName: {"SLURM_JOB_NAME"}, dialect.SubmitDir: {"SLURM_SUBMIT_DIR"},
	dialect.ArrayIndex: {"SLURM_ARRAY_TASK_ID"}, dialect.ArrayID: {"SLURM_ARRAY_JOB_ID"}, dialect.Elements: {"SLURM_ARRAY_TASK_COUNT"},
	dialect.FirstIndex: {"SLURM_ARRAY_TASK_MIN"}, dialect.LastIndex: {"SLURM_ARRAY_TASK_MAX"}, dialect.IndexStep: {"SLURM_ARRAY_TASK_STEP"},
	dialect.QueueName: {"SLURM_JOB_PARTITION"}, dialect.AccountName: {"SLURM_JOB_ACCOUNT"}, dialect.UserName: {"SLURM_JOB_USER"}, dialect.Restarts: {"SLURM_RESTART_COUNT"},
	dialect.SubmitHost: {"SLURM_SUBMIT_HOST"}, dialect.ThisHost: {"SLURMD_NODENAME"}, dialect.FirstHost: {"SLURM_LAUNCH_NODE_IPADDR"}, dialect.HostList: {"SLURM_JOB_NODELIST", "SLURM_NODELIST", "SLURM_STEP_NODELIST"},
	dialect.NodeTotal: {"SLURM_JOB_NUM_NODES", "SLURM_NNODES", "SLURM_STEP_NUM_NODES"}, dialect.TaskTotal: {"SLURM_NTASKS", "SLURM_NPROCS"},
	dialect.TasksOnNode: {"SLURM_NTASKS_PER_NODE", "SLURM_TASKS_PER_NODE"}, dialect.CPUsOnNode: {"SLURM_CPUS_ON_NODE", "SLURM_JOB_CPUS_PER_NODE"}, dialect.CPUsOfTask: {"SLURM_CPUS_PER_TASK"},
	dialect.GPUTotal: {"SLURM_GPUS"}, dialect.GPUsOnNode: {"SLURM_GPUS_ON_NODE", "SLURM_GPUS_PER_NODE"}, dialect.GPUsOfTask: {"SLURM_GPUS_PER_TASK"},
	dialect.GPUList: {"SLURM_JOB_GPUS", "SLURM_STEP_GPUS"}, dialect.MiBOnNode: {"SLURM_MEM_PER_NODE"}, dialect.MiBOfCPU: {"SLURM_MEM_PER_CPU"},
	dialect.Rank: {"SLURM_PROCID"}, dialect.LocalRank: {"SLURM_LOCALID"}, dialect.NodeRank: {"SLURM_NODEID"}, dialect.RankCount: {"SLURM_STEP_NUM_TASKS"},
}

var porting = dialect.Porting{
	Topics: map[dialect.Field]string{
		dialect.Name: "job-name", dialect.Account: "account", dialect.Queue: "partition", dialect.QOS: "qos", dialect.Constraint: "constraint",
		dialect.Nodes: "nodes", dialect.Tasks: "ntasks ntasks-per-node ntasks-per-gpu", dialect.CPUs: "cpus-per-task cpus-per-gpu", dialect.GPUs: strings.Join(gpuOptions, " "),
		dialect.Mem: "mem mem-per-cpu mem-per-gpu", dialect.Scratch: "tmp", dialect.Exclusive: "exclusive", dialect.Threads: "threads-per-core",
		dialect.Time: "time", dialect.Array: "array", dialect.After: "dependency", dialect.Output: "output", dialect.Error: "error", dialect.Appending: "open-mode",
		dialect.Folder: "chdir", dialect.Mail: "mail-type", dialect.Address: "mail-user", dialect.Environment: "export get-user-env",
		dialect.Requeue: "requeue no-requeue", dialect.Hold: "hold", dialect.Reservation: "reservation", dialect.Notice: "signal",
	},
	Understand: understand, Local: map[string]dialect.Meaning{"SLURM_TMPDIR": dialect.ScratchDir, "SLURM_SCRATCH": dialect.ScratchDir},
	Launchers: map[string]*dialect.Launcher{"srun": srunLauncher, "ibrun": {Options: "-n,-np=tasks -o=line", MPI: true}},
	Show:      []string{"scontrol show job", "scontrol show jobid", "scontrol -d show job", "scontrol -dd show job", "squeue -j", "sacct -j", "sstat -j", "seff"},
	Cancel:    []string{"scancel"}, Others: strings.Fields("sbatch salloc scontrol squeue sacct sstat sinfo sbcast sgather sattach"),
	ListsHosts: []string{"scontrol show hostnames", "scontrol show hostname"}, Spreads: "sbcast",

	OwnID: `"$SLURM_JOB_ID"`, IgnoreOthers: "--ignore-pbs", Arguments: true, Express: express, Value: value, Step: writeStep,
	Hosts:     func(dialect.Shape) string { return "scontrol show hostnames" },
	OnEvery:   `srun --overlap --gpus=0 --ntasks="$SLURM_JOB_NUM_NODES" --ntasks-per-node=1`,
	TaskHosts: "srun --cpu-bind=none --label printenv SLURMD_NODENAME | sort -n | awk '{print $2}'",
}

var excuses = []dialect.Excuse{
	{Why: dialect.Tuning, Options: `hint distribution gpu-bind mem-bind gres-flags tres-bind core-spec thread-spec cores-per-socket sockets-per-node ntasks-per-core
		ntasks-per-socket extra-node-info cpu-freq gpu-freq contiguous spread-job switches network overcommit oversubscribe exclusive use-min-nodes`},
	{Why: dialect.Policy, Options: `comment nice priority wckey time-min deadline acctg-freq profile kill-on-invalid-dep no-kill wait-all-nodes propagate
		verbose quiet parsable ignore-pbs mcs-label delay-boot`},
	{Why: dialect.OldSite, Local: true, Options: "clusters cluster-constraint exclude nodelist nodefile licenses prefer gres gid"},
}

func understand(s *dialect.Sense) {
	s.Joined = s.Error == ""
	for field, path := range map[dialect.Field]*string{dialect.Output: &s.Output, dialect.Error: &s.Error} {
		if s.Array.Size() > 0 && strings.Contains(*path, job.JobToken) {
			*path = strings.ReplaceAll(*path, job.JobToken, job.JobToken+"_"+job.IndexToken)
			s.Say(field, dialect.Approximated, "an element's own id becomes that of its array and its index")
		}
		if padded().MatchString(*path) {
			s.Say(field, dialect.Approximated, "numbers are not padded with zeros")
		}
		*path = readPath(*path)
	}
	if s.MaxNodes == 1<<30 {
		s.MaxNodes = 0
		s.SayAt(s.Source.At("nodelist"), dialect.Unsolved, "only this says how many nodes the job has")
	}
	if slices.Contains(s.Source.Partly, dialect.After) && !s.Stays {
		s.Say(dialect.After, dialect.Unsolved, dialect.OtherWait)
	}
	if events := otherEvents().FindAllString(strings.ToUpper(s.Value("mail-type")), -1); events != nil {
		s.Say(dialect.Mail, dialect.Approximated, "no mail is sent for %s", strings.Join(events, ", "))
	}
	s.Sift(excuses, optionName, func(name, text string, at diag.Span) bool {
		if forShifter := slices.Contains([]string{"image", "volume", "module"}, name); forShifter && !s.Stays && s.Source.Uses("shifter") {
			s.Flags = append(s.Flags, dialect.Flag{Span: at, Program: "shifter", Text: text})
			return true
		}
		if name == "input" && !s.Stays && !strings.Contains(s.Value(name), "%") {
			s.Input = s.Value(name)
			s.SayAt(at, dialect.Carried, "as a command")
			return true
		}
		return readManner(s, name, s.Value(name))
	})
}

var otherEvents = lazy.Regexp(`REQUEUE|INVALID_DEPEND|STAGE_OUT|TIME_LIMIT\w*|ARRAY_TASKS`)

func optionName(text string) string {
	if options := read(script.New("", keyword+" "+text), dialect.Facts{}).Options; options != nil {
		return options[0].Name
	}
	return text
}

func readManner(s *dialect.Sense, option, value string) bool {
	switch option {
	case "export":
		items := strings.Split(value, ",")
		s.Isolated = !slices.ContainsFunc(items, func(item string) bool { return strings.EqualFold(item, "ALL") })
		s.Pass(slices.DeleteFunc(items, func(item string) bool { return slices.Contains([]string{"ALL", "NONE", "NIL"}, strings.ToUpper(item)) }))
	case "get-user-env":
		s.Login = true
	case "open-mode":
		s.Appends = strings.HasPrefix(strings.ToLower(value), "a")
	case "requeue", "no-requeue":
		s.Requeues = new(option == "requeue")
	case "hold":
		s.Held = true
	case "reservation":
		s.Reserved = value
	case "signal":
		name, seconds, _ := strings.Cut(value[strings.Index(value, ":")+1:], "@")
		n, _ := dialect.Number(seconds)
		if s.Stays {
			return false // which keeps whom it is for
		}
		s.Signal, s.Notice = strings.TrimPrefix(strings.ToUpper(name), "SIG"), time.Duration(cmp.Or(n, 60))*time.Second
	case "dependency":
		return !s.Stays
	default:
		return false
	}
	return true
}

var (
	padded     = lazy.Regexp(`%\d+[A-Za-z]`)
	anyPattern = lazy.Regexp(`%\d*[%A-Za-z]`)
)

// readPath gives the placeholders the values that they have for a batch script.
func readPath(path string) string {
	return anyPattern().ReplaceAllStringFunc(path, func(pattern string) string {
		return cmp.Or(map[byte]string{
			'%': "%", 'A': job.JobToken, 'j': job.JobToken, 'J': job.JobToken, 'a': job.IndexToken, 'x': job.NameToken,
			'N': dialect.HostToken, 'u': dialect.UserToken, 'n': "0", 't': "0", 's': "batch",
		}[pattern[len(pattern)-1]], pattern)
	})
}

func express(s *dialect.Sense, _ dialect.Facts) (commands []string) {
	id := job.JobToken
	if s.Array.Size() > 0 {
		id = "%A"
	}
	spell := strings.NewReplacer("%", "%%", job.JobToken, id)
	s.Output, s.Error = spell.Replace(s.Output), spell.Replace(s.Error)
	if s.Appends {
		s.Add("--open-mode=append")
	}
	if s.Isolated {
		if s.Passed == nil {
			s.Say(dialect.Environment, dialect.Carried, "as before, the job gets none of the submitter's variables, not even PATH")
		}
		if s.Add("--export=%s", cmp.Or(strings.Join(s.Passed, ","), "NONE")); s.Spreads && !s.Stays {
			commands = append(commands, "export SLURM_EXPORT_ENV=ALL # or srun would pass no variables on")
		}
	}
	s.AddRequeues("--requeue", "--no-requeue")
	if s.Held {
		s.Add("--hold")
	}
	s.AddText("--reservation=", s.Reserved)
	if s.Signal != "" {
		s.Add("--signal=B:%s@%d", s.Signal, s.Notice/time.Second)
	}
	return commands
}

func value(m dialect.Meaning, s dialect.Shape) string {
	switch m {
	case dialect.JobID, dialect.JobName, dialect.SubmitDir, dialect.ArrayIndex, dialect.QueueName, dialect.AccountName, dialect.ThisHost, dialect.SubmitHost, dialect.NodeTotal,
		dialect.Rank, dialect.LocalRank, dialect.NodeRank, dialect.RankCount:
		return "$" + spelling[m][0]
	case dialect.RankHost:
		return "$SLURMD_NODENAME"
	case dialect.ArrayID:
		if !s.Array {
			return "$SLURM_JOB_ID"
		}
		return "$SLURM_ARRAY_JOB_ID"
	case dialect.CPUsOnNode, dialect.GPUsOnNode:
		if s.Whole || m == dialect.CPUsOnNode && s.CPUsPerNode == 0 || m == dialect.GPUsOnNode && s.GPUs > 0 {
			return "$" + spelling[m][0]
		}
	}
	return ""
}
