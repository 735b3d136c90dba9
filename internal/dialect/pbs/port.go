package pbs

import (
	"cmp"
	"slices"
	"strings"

	"berth/internal/diag"
	"berth/internal/dialect"
	"berth/internal/job"
	"berth/internal/script"
)

var spelling = map[dialect.Meaning][]string{
	dialect.JobID: {"PBS_JOBID"}, dialect.JobName: {"PBS_JOBNAME"}, dialect.SubmitDir: {"PBS_O_WORKDIR"}, dialect.ArrayIndex: {"PBS_ARRAY_INDEX"},
	dialect.ArrayID: {"PBS_ARRAY_ID"}, dialect.QueueName: {"PBS_QUEUE", "PBS_O_QUEUE"}, dialect.AccountName: {"PBS_ACCOUNT"}, dialect.HostFile: {"PBS_NODEFILE"},
	dialect.CPUsOnNode: {"NCPUS"}, dialect.ScratchDir: {"TMPDIR"}, dialect.HomeDir: {"PBS_O_HOME"}, dialect.UserName: {"PBS_O_LOGNAME"}, dialect.NodeRank: {"PBS_NODENUM"},
	dialect.SubmitHost: {"PBS_O_HOST"},
}

var porting = dialect.Porting{
	Topics: map[dialect.Field]string{
		dialect.Name: "-N", dialect.Account: "-A -P", dialect.Queue: "-q", dialect.Nodes: "select place nodes mppnppn", dialect.Tasks: "select nodes procs mpiprocs mppwidth",
		dialect.CPUs: "select nodes ncpus mppdepth", dialect.GPUs: "select nodes ngpus gpu_type", dialect.Mem: "select mem pmem vmem", dialect.Scratch: "jobfs", dialect.Exclusive: "place",
		dialect.Time: "walltime", dialect.Array: "-J -t", dialect.After: "-W", dialect.Output: "-o", dialect.Error: "-e", dialect.Streams: "-j", dialect.Folder: "-d -w",
		dialect.Mail: "-m", dialect.Address: "-M", dialect.Environment: "-V -v", dialect.Shell: "-S", dialect.Requeue: "-r", dialect.Hold: "-h",
	},
	Understand: understand,
	Local: map[string]dialect.Meaning{
		"PBS_ARRAYID": dialect.ArrayIndex, "PBS_NUM_NODES": dialect.NodeTotal, "PBS_NUM_PPN": dialect.TasksOnNode, "PBS_NP": dialect.TaskTotal, "PBS_VNODENUM": dialect.Rank, "PBS_WALLTIME": dialect.Seconds,
		"PBS_NCPUS": dialect.CPUTotal, "PBS_NGPUS": dialect.GPUTotal, "PBS_NNODES": dialect.NodeTotal, "PBS_NCI_NCPUS_PER_NODE": dialect.CPUsOnNode, "PBS_JOBFS": dialect.ScratchDir,
	},
	Launchers: map[string]*dialect.Launcher{"pbsdsh": pbsdsh, "pbs_tmrsh": tmrsh, "aprun": aprun, "mpiexec_mpt": {Options: "-n,-np=tasks -ppn,-perhost=on-a-node", MPI: true}},
	Show:      []string{"qstat -f", "qstat -fx", "qstat -xf", "qstat", "nqstat_anu", "checkjob"}, Cancel: []string{"qdel"},
	Others: strings.Fields("qsub qstat qalter qhold qrls qsig qselect pbsnodes pbs_attach"),

	OwnID: `"$PBS_JOBID"`, Overwrites: true, SetsThreads: true, Express: express, StartsAtHome: true, Value: value, Hosts: hosts, OnHost: "on_host", OnHostSetUp: onHost,
	SlotIsCPU: func(f dialect.Facts) bool { return f.JobWide },
}

var excuses = []dialect.Excuse{
	{Why: dialect.OtherLimit, Options: "vmem pvmem pmem file cput pcput soft_walltime"},
	{Why: dialect.Policy, Options: "-c -p -z -f -R nice min_walltime block sandbox"},
	{Why: "output goes straight to its file anyway", Options: "-k"},
	{Why: dialect.OldSite, Local: true, Options: "-A -P -u group_list host vnode arch vntype software site"},
}

func understand(s *dialect.Sense) {
	s.AtHome, s.Isolated, s.Login = s.Dir == "", true, true
	readLogs(s)
	if slices.Contains(s.Source.Partly, dialect.After) {
		s.Say(dialect.After, dialect.Unsolved, dialect.OtherWait)
	}
	for i, d := range s.After {
		s.After[i].Job = cmp.Or(job.Number(d.Job), d.Job)
	}
	s.Sift(excuses, optionName, func(name, text string, at diag.Span) bool { return readManner(s, name, text, at) })
	readChunks(s)
	readCray(s)
	if s.Account != "" && hasJobWideSigns(s) && (s.Source.Uses("$PROJECT") || s.Source.Uses("${PROJECT")) && !s.Stays {
		s.Exports = append(s.Exports, "PROJECT="+s.Account)
	}
}

// optionName is that of an option, a resource or an attribute.
func optionName(text string) string {
	if strings.HasPrefix(text, "-") && !strings.HasPrefix(text, "-l") && !strings.HasPrefix(text, "-W") {
		return text[:2]
	}
	name, _, _ := strings.Cut(strings.TrimLeft(strings.TrimPrefix(strings.TrimPrefix(text, "-l"), "-W"), inChunk+` "'`), "=")
	return strings.ToLower(name)
}

func readManner(s *dialect.Sense, option, text string, at diag.Span) bool {
	_, value, _ := strings.Cut(strings.Trim(text, `"'`), "=")
	switch option {
	case "-j", "depend", "mppwidth", "mppnppn", "mppdepth":
	case "-V":
		s.Isolated = false
	case "-v":
		for _, item := range (&reader{Header: s.Source}).split(script.Word{Text: s.Value(option)}, ',') {
			s.Pass([]string{dialect.Unquoted(item.Text)})
		}
	case "-S":
		s.Shell, _, _ = strings.Cut(s.Value(option), "@")
	case "-r":
		s.Requeues = new(s.Value(option) == "y")
	case "-h":
		s.Held = true
	case "wd":
		s.AtHome = false
		s.SayAt(at, dialect.Carried, "the job starts in the submit folder")
	case "umask":
		s.Umask = value
		s.SayAt(at, dialect.Carried, "as a command")
	case "ompthreads":
		s.Exports = append(s.Exports, "OMP_NUM_THREADS="+value)
	case "gpu_type", "gpu_model":
		s.GPUType = value
	case "vmem":
		if s.Mem.Asked() || s.Stays || strings.HasPrefix(text, inChunk) {
			return false
		}
		s.Mem = job.Each(job.PerJob, parseSize(value))
		s.SayAt(at, dialect.Approximated, "it is taken for the job's memory, as nothing else gives that")
	default:
		isResource := strings.HasPrefix(text, "-l ") || strings.HasPrefix(text, inChunk)
		if !isResource || slices.Contains(chunkResources, option) || slices.Contains(jobResources, option) {
			return false
		}
		needed := strings.Contains(option, "gpu") && !s.GPUs.Asked() || strings.Contains(option, "mem") && !s.Mem.Asked() || option == "prologue" || option == "epilogue"
		s.Drop(at, text, dialect.Dropped.Unless(needed), "it is a resource that the old site has added")
	}
	return true
}

func readLogs(s *dialect.Sense) {
	own := strings.NewReplacer("${PBS_JOBID}", job.JobToken, "$PBS_JOBID", job.JobToken, "${PBS_JOBNAME}", job.NameToken, "$PBS_JOBNAME", job.NameToken,
		"${PBS_ARRAYID}", job.IndexToken, "$PBS_ARRAYID", job.IndexToken, "${PBS_O_WORKDIR}/", "", "$PBS_O_WORKDIR/", "")
	name := func(field dialect.Field, path, letter, suffix string) string {
		if s.Stays && own.Replace(path) == path {
			return path
		}
		if plain := own.Replace(path); plain != path {
			s.Say(field, dialect.Approximated, "its variables are filled in, as Torque does and OpenPBS does not")
			path = plain
		}
		if s.Source.Find("-t") != nil { // Torque gives each element its own
			path = logPath(job.Request{Name: job.NameToken}, path, letter, suffix) + "-" + job.IndexToken
		} else {
			path = logPath(job.Request{Name: job.NameToken, Array: s.Array}, path, letter, suffix)
		}
		if strings.Contains(path, job.AnyToken) {
			s.Say(field, dialect.Approximated, "the file's name has the job's number, and no server's name")
		}
		return strings.ReplaceAll(path, "."+job.AnyToken, "")
	}
	switch join := strings.ToLower(s.Value("-j")); join {
	case "oe":
		s.Joined, s.Output, s.Error = true, name(dialect.Output, s.Output, ".o", ".OU"), ""
	case "eo":
		s.Joined, s.Output, s.Error = true, name(dialect.Error, s.Error, ".e", ".ER"), ""
	default:
		s.Output, s.Error = name(dialect.Output, s.Output, ".o", ".OU"), name(dialect.Error, s.Error, ".e", ".ER")
	}
	if unused := map[string]dialect.Field{"oe": dialect.Error, "eo": dialect.Output}[strings.ToLower(s.Value("-j"))]; s.Source.Where[unused] != (diag.Span{}) {
		s.Say(unused, dialect.Dropped, "the streams are joined, so PBS does not use it")
	}
}

// hasJobWideSigns reports whether the old site is one that spreads a job's totals over nodes, with a slot for each CPU.
func hasJobWideSigns(s *dialect.Sense) bool {
	h := s.Source
	return s.Facts.JobWide || h.Find("wd") != nil || h.Find("storage") != nil || h.Find("jobfs") != nil || h.Uses("PBS_NCPUS")
}

// readCray takes the shape that ALPS is asked for.
func readCray(s *dialect.Sense) {
	count := func(name string) int {
		n, _ := dialect.Number(s.Value(name))
		return n
	}
	width, each, depth := count("mppwidth"), count("mppnppn"), count("mppdepth")
	if width == 0 {
		return
	}
	s.Nodes, s.Tasks, s.Exclusive = 0, width, true
	if each > 0 && width%each == 0 {
		s.Nodes, s.Tasks, s.TasksPerNode = width/each, 0, each
	}
	s.CPUs = job.Each(job.PerTask, max(1, depth))
}

// readChunks puts the job's shape in terms of nodes and tasks.
func readChunks(s *dialect.Sense) {
	h, t := s.Source, s.Totals()
	totals := h.Find("select") == nil && h.Find("nodes") == nil && h.Find("procs") == nil
	switch {
	case slices.Contains(h.Partly, dialect.Nodes):
		s.Say(dialect.Nodes, dialect.Unsolved, "the chunks are unlike, or grouped, and only their totals are carried")
	case totals && hasJobWideSigns(s) && s.Spreads && t.CPUs > 1:
		if s.Tasks = int(t.CPUs); t.PerNode(t.CPUs) > 0 {
			s.Tasks, s.TasksPerNode = 0, int(t.PerNode(t.CPUs))
		} else {
			s.Say(dialect.CPUs, dialect.Approximated, "each CPU is a task that may go on any node; --from-site would say how many nodes they fill")
		}
	case totals && s.Nodes == 0:
		s.Nodes = 1
	case s.Chunks > 0 && s.Tasks > s.Chunks && s.Tasks%s.Chunks == 0 && !s.Stays:
		s.ChunksOnNodes()
	case h.Find("nodes") != nil && t.Nodes == 1 && !s.Spreads:
		s.OnOneNode()
	}
}

func express(s *dialect.Sense, _ dialect.Facts) []string {
	if s.Joined {
		s.Add("-j oe")
	}
	if !s.Isolated {
		s.Add("-V")
	} else {
		s.AddText("-v ", strings.Join(s.Passed, ","))
	}
	if s.Array.Size() == 0 {
		s.AddRequeues("-r y", "-r n")
	}
	if s.Held {
		s.Add("-h")
	}
	if s.Stays || s.Isolated {
		return nil
	}
	return []string{"PATH=" + ways.Path + " # which -V leaves out"}
}

func value(m dialect.Meaning, s dialect.Shape) string {
	switch m {
	case dialect.JobName, dialect.SubmitDir, dialect.ArrayIndex, dialect.QueueName, dialect.ScratchDir, dialect.SubmitHost:
		return "$" + spelling[m][0]
	case dialect.ArrayID:
		return ways.Number
	case dialect.HostFile:
		if s.Slots == s.Tasks {
			return "$PBS_NODEFILE"
		}
	}
	return ""
}

func hosts(s dialect.Shape) string {
	if s.Nodes == 0 { // a host's chunks need not be next to each other
		return `awk '!seen[$0]++' "$PBS_NODEFILE"`
	}
	return `uniq "$PBS_NODEFILE"`
}
