package check

import (
	"slices"
	"strings"

	"berth/internal/diag"
	"berth/internal/dialect"
	"berth/internal/lazy"
	"berth/internal/script"
)

// launchers start copies of a command on a job's nodes.
var launchers = strings.Fields("srun mpirun mpiexec mpiexec.hydra mpirun.lsf ibrun aprun jsrun lrun pbsdsh blaunch")

// spreads matches whatever may reach another node, even in a string or a variable's name.
var spreads = lazy.Regexp(`(?im)^[^#\n]*(srun|mpirun|mpiexec|ibrun|aprun|jsrun|lrun|dsh\b|blaunch|tmrsh|ssh|rsh\b|clush|launch\b[^.\n]*$|launcher|berth|deepspeed|horovodrun|charmrun|parallel|` +
	`NODEFILE|NODELIST|HOSTFILE|LSB_HOSTS|MCPU_HOSTS)`)

// reaches is the same without the names of host lists, which a lone torchrun reads too.
var reaches = lazy.Regexp(`(?im)^[^#\n]*(srun|mpirun|mpiexec|ibrun|aprun|jsrun|lrun|dsh\b|blaunch|tmrsh|ssh|rsh\b|clush|berth|parallel)`)

// isTorchrun returns the index of the word that starts torch's launcher, or -1.
func isTorchrun(c *script.Command) int {
	return slices.IndexFunc(c.Words, func(w script.Word) bool {
		return w.Text == "torchrun" || strings.HasSuffix(w.Text, "/torchrun") || w.Text == "torch.distributed.run" || w.Text == "torch.distributed.launch"
	})
}

// torchOption returns the value of an option that may be spelt with hyphens or underscores.
func torchOption(c *script.Command, name string) (script.Word, bool) {
	for i, word := range c.Words {
		option, value, attached := strings.Cut(word.Text, "=")
		if strings.ReplaceAll(option, "_", "-") != name {
			continue
		}
		if word.Text = value; !attached && i+1 < len(c.Words) {
			word = c.Words[i+1]
		}
		return word, true
	}
	return script.Word{}, false
}

// checkSpread looks for a job of several nodes whose script uses only the first.
func (in *inspection) checkSpread(body *script.Body) {
	nodes := in.Request.Totals().Nodes
	if nodes < 2 || reaches().MatchString(in.File.Text) {
		return
	}
	const hint = "start it on every node with the scheduler's launcher, or ask for one node"
	for _, c := range body.Commands {
		count, given := torchOption(c, "--nnodes")
		if at := isTorchrun(c); at >= 0 && given && count.Text != "1" && !strings.HasPrefix(count.Text, "1:") {
			alone := !c.InFunction && !c.Conditional && (at == 0 || strings.HasPrefix(c.Program(), "python"))
			in.Add(diag.Broken.If(alone), "idle-nodes", c.Words[at].Span, "torchrun is started only on the first of %d nodes, and will wait for the others", nodes).Hint(hint)
			return
		}
	}
	unseen := func(c *script.Command) bool {
		return c.Words[0].Open || c.Is("bash", "sh", "eval") || strings.HasSuffix(c.Program(), ".sh") || c.Is("source", ".") && !strings.Contains(in.File.At(c.Span), "activate")
	}
	work := slices.IndexFunc(body.Commands, func(c *script.Command) bool { return !c.Is(chores...) && !c.Is("source", ".") && !c.Is(conda...) })
	if work >= 0 && !spreads().MatchString(in.File.Text) && !slices.ContainsFunc(body.Commands, unseen) {
		in.Add(diag.Warning, "idle-nodes", in.At(dialect.Nodes), "the job has %d nodes, and the script runs only on the first and starts nothing on the others", nodes).
			Hint("start the program with a launcher or berth run, or ask for one node")
	}
}

// checkTorchrun looks for a launcher that is itself started once for each GPU.
func (in *inspection) checkTorchrun(body *script.Body) {
	for _, c := range body.Commands {
		at := isTorchrun(c)
		if at < 1 || in.dialect.TasksOnANode == nil {
			continue
		}
		copies := in.dialect.TasksOnANode(in.Header, c)
		each, given := torchOption(c, "--nproc-per-node")
		if copies < 2 || !given || each.Text == "1" {
			continue
		}
		in.Add(diag.Broken.If(!each.Open && !c.Conditional), "torchrun-copies", c.Words[at].Span, "%s starts torchrun %d times on each node, and each starts its own %s workers", c.Program(), copies, each.Text).
			Hint("give %s --ntasks-per-node=1", c.Program())
	}
}

// rankVariables have another value in each process that a launcher starts. Those that are true differ only
// between nodes.
var rankVariables = map[string]bool{
	"SLURM_NODEID": true, "SLURM_PROCID": false, "SLURM_LOCALID": false, "PBS_NODENUM": true, "PBS_VNODENUM": false,
	"OMPI_COMM_WORLD_RANK": false, "OMPI_COMM_WORLD_LOCAL_RANK": false, "PMI_RANK": false, "PMI_LOCAL_RANK": false, "PMIX_RANK": false,
	"PALS_RANKID": false, "PALS_LOCAL_RANKID": false, "MPI_LOCALRANKID": false, "JSM_NAMESPACE_RANK": false, "JSM_NAMESPACE_LOCAL_RANK": false,
}

// checkRankVariables looks for those that the batch shell expands, once, before any rank exists.
func (in *inspection) checkRankVariables(body *script.Body) {
	t, said := in.Request.Totals(), map[string]bool{}
	for _, u := range body.Uses {
		byNode, isRank := rankVariables[u.Name]
		if !isRank || said[u.Name] || u.InFunction || u.InTest || body.Sets(u.Name) || t.Nodes == 1 && (byNode || t.Tasks == 1 && u.In == nil) || u.In != nil && u.In.Is("echo", "printf") {
			continue
		}
		if !slices.ContainsFunc(body.Commands, func(c *script.Command) bool { return c.Is(launchers...) && (c.End > u.Start || c == u.In) }) || in.Uses("$0") {
			continue // the script may be what each rank runs
		}
		certain := u.In != nil && u.In.Is(launchers...) && (t.Nodes > 1 || t.Tasks > 1) && !u.Guarded
		if certain { // these ways of meeting ignore the node's rank
			backend, _ := torchOption(u.In, "--rdzv-backend")
			certain = (backend.Text == "" || backend.Text == "static") && !strings.Contains(in.File.At(u.In.Span), "c10d")
		}
		said[u.Name] = true
		in.Add(diag.Broken.If(certain), "early-expansion", u.Span, "the batch shell expands %s once, on the first node, so every rank gets the same value", u.Name).
			Hint(`have each rank expand it: put the command in bash -c '...', or write \$ in a string or here-document`)
	}
}
