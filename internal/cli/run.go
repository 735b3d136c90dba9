package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"

	"berth/internal/coord"
	"berth/internal/diag"
	"berth/internal/job"
	"berth/internal/journal"
	"berth/internal/proc"
	"berth/internal/sched"
	"berth/internal/sched/ssh"
	"berth/internal/shell"
	"berth/internal/task"
	"berth/internal/ui"
)

const (
	defaultGrace     = 10 * time.Second
	defaultLostAfter = 30 * time.Second
)

// run is one call of berth run.
type run struct {
	*app
	source source
	sweep  coord.Sweep
	place  coord.Place
	output string
	hosts  string
	dryRun bool

	limitSignals []os.Signal
}

// runTotals is the JSON of a run.
type runTotals struct {
	Dir string `json:"dir"`
	journal.Totals
}

func (a *app) runCommand() *cobra.Command {
	r := &run{app: a}
	r.source.Needs.GPUs, r.sweep.Grace, r.sweep.LostAfter = job.DefaultGPUs, defaultGrace, defaultLostAfter
	cmd := &cobra.Command{
		Use:   "run [FILE|-] [-- COMMAND... [::: VALUE...]...]",
		Short: "Pack many tasks on every GPU there is",
		Long: `  berth run tasks.txt
  berth run -- python train.py --lr {1} --seed {2} ::: 0.1 0.01 ::: 1 2 3
  berth run --table runs.csv -- ./simulate --temperature {kelvin}

Runs each line of a file, or a command with each combination of values, on the GPUs of this
job or this machine. Exits 0 if all succeeded, 1 if a task failed, 2 if nothing was started, and 3 if
it was stopped with work left.`,
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := r.source.parse(cmd, args, a.stdin); err != nil {
				return err
			}
			return r.run(cmd.Context())
		},
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringVar(&r.source.Table, "table", "", "make a task of each row of a CSV or TSV `FILE`, filling in {column}")
	flags.Var(needFlag(&r.source.Needs, job.GPUsOption), job.GPUsOption, "give each task `N` GPUs: 0, a whole number, or a share such as 0.25 (default 1 where there are GPUs)")
	flags.Var(needFlag(&r.source.Needs, job.CPUsOption), job.CPUsOption, "start a task only with `N` cores of its own")
	flags.Var(needFlag(&r.source.Needs, job.MemOption), job.MemOption, "start a task only with `SIZE` of memory, such as 8G; counted, not enforced")
	flags.VarP(countFlag(&r.sweep.Jobs, 1), "jobs", "j", "run up to `N` tasks at once on a node (default one for each GPU, or else each core)")
	flags.BoolVar(&r.sweep.MPS, "mps", false, "share NVIDIA GPUs through a private MPS daemon on each node")
	bindFlag(flags, &r.sweep.Use)
	useFlags(flags, &r.sweep.Use)
	flags.StringVar(&r.place.Dir, "dir", "", "keep the journal and output in `DIR` (default a new folder in "+coord.RunsDir+")")
	flags.BoolVar(&r.place.Resume, "resume", false, "run only what has not succeeded in --dir, or in the newest run of these tasks")
	flags.BoolVar(&r.place.TakeOver, "take-over", false, "resume even if the run's last coordinator may be alive")
	flags.Var(countFlag(&r.sweep.Retries, 0), "retries", "try a failed task up to `N` more times")
	flags.Var(durationFlag(&r.sweep.Timeout, 0), "timeout", "stop and fail an attempt after `DURATION`, such as 90s or 1h30m")
	flags.BoolVar(&r.sweep.FailFast, "fail-fast", false, "stop everything at the first task that fails for good")
	flags.Var(durationFlag(&r.sweep.Grace, 0), "grace", "leave `DURATION` between SIGTERM and SIGKILL")
	flags.StringVar(&r.output, "output", "show", "`MODE`: show, keep, none, or a pattern for files such as 'logs/{id}.log'")
	flags.StringVar(&r.hosts, "hosts", "", "run over ssh on a `LIST` of hosts such as a,b or gpu[1-4]")
	a.wholeFlag(flags)
	flags.StringVar(&r.sweep.Listen, "listen", "", "wait for agents at `ADDRESS`, :PORT or both (default any)")
	flags.Var(durationFlag(&r.sweep.LostAfter, time.Second), "lost-after", "give a node up after `DURATION` of silence")
	flags.BoolVar(&r.dryRun, "dry-run", false, "show the commands and their slots, and run nothing")
	return cmd
}

func (r *run) run(ctx context.Context) (err error) {
	r.place.Resume = r.place.Resume || r.place.TakeOver
	if err := r.load(); err != nil {
		return err
	}
	if _, err := r.withSite(&r.sweep.Use); err != nil {
		return err
	}
	if r.sweep.Allocation, err = r.allocate(ctx); err != nil {
		return err
	}
	if r.sweep.Dir, err = os.Getwd(); err != nil {
		return fmt.Errorf("cannot tell which folder this is: %w", diag.Cause(err))
	}
	r.sweep.AgentCommand = []string{self(), "agent"}
	alloc := r.sweep.Allocation
	r.place.Name = r.source.name()
	r.place.Claim = journal.Claim{
		Time: time.Now(), Source: r.source.key(r.sweep.Dir, alloc.Element), Values: r.source.valuesKey(), Process: proc.Identify(os.Getpid()),
		Scheduler: alloc.Scheduler, Job: alloc.JobID, Restart: alloc.Restart,
	}
	if r.dryRun {
		return r.plan(ctx)
	}
	surviveBrokenPipes()
	return r.execute(ctx)
}

func (r *run) load() (err error) {
	switch r.output {
	case "show", "keep":
	case "none":
		r.sweep.Discard = true
	default:
		if !placeholder().MatchString(r.output) {
			return diag.Errorf("--output %s is not show, keep, none, or a pattern with a placeholder", r.output).
				Hint("for a file for each task, write a pattern such as 'logs/{id}.log'")
		}
		r.source.Output = r.output
	}
	r.source.Launchers = launchers
	if r.sweep.Tasks, err = task.Load(r.source.Source); err != nil {
		return err
	}
	for _, warning := range r.sweep.Tasks.Warnings {
		r.Warn(warning)
	}
	if path := r.sweep.Tasks.OutputPath(r.sweep.Tasks.Tasks[0], 1, 1, sched.ThisHost()); !r.place.Resume && sched.IsFile(path) {
		r.Warn(fmt.Sprintf("%s exists, and --output replaces such files", path))
	}
	return checkWritable(r.sweep.Tasks.OutputDir())
}

// allocate finds the nodes to run on. For a dry run on a login node there are none.
func (r *run) allocate(ctx context.Context) (*sched.Allocation, error) {
	scheduler, err := r.chooseScheduler()
	if err != nil {
		return nil, err
	}
	if warner, ok := scheduler.(sched.Warner); ok {
		r.limitSignals = []os.Signal{warner.LimitSignal()}
	}
	outsideJob, inTask := scheduler.Presence() != sched.InJob, proc.InFamily(r.env.Get(proc.MarkVariable))
	switch {
	case outsideJob && r.hosts != "", inTask: // a task keeps to its slot
		scheduler = r.thisMachine()
	case outsideJob && r.dryRun:
		return &sched.Allocation{Scheduler: scheduler.Name()}, nil
	case outsideJob:
		return nil, diag.Errorf("this is a login node of a %s cluster, outside any job, and tasks must not run here", scheduler.Name()).
			Hint("submit them: %s", shell.Quote(r.program)+" submit --gpus 4 --time 1h -- "+r.source.commandLine(r.program, "")).
			Hint("or, to use this machine anyway, add --scheduler local")
	}
	if scheduler.Name() == localName && r.scheduler == "" && r.hosts == "" && !inTask {
		r.warnOfIgnoredJob()
	}
	alloc, err := r.allocation(ctx, scheduler)
	if err != nil {
		return nil, err
	}
	if r.hosts != "" {
		if alloc, err = ssh.Allocation(alloc, r.hosts, r.env); err != nil {
			return nil, fmt.Errorf("--hosts: %w", err)
		}
	}
	for _, warning := range alloc.Warnings {
		r.Warn(warning)
	}
	return alloc, alloc.Refusal
}

func (r *run) execute(ctx context.Context) error {
	ctx, hurry, release := catchStops(ctx, r.limitSignals...)
	tenure, err := r.place.Take(r.jobJudge(ctx))
	if err == nil {
		if err = r.source.keepStream(tenure.Folder.Stdin(tenure.Epoch)); err != nil {
			tenure.Abandon()
		}
	}
	if err != nil {
		release()
		return err
	}
	if r.place.Resume && tenure.State.Epoch == 0 {
		r.Say("found no earlier run to resume, so this is a new one")
	}

	r.noteRun(r.sweep.Allocation, string(tenure.Folder.Under(r.sweep.Dir)))

	view := ui.NewRunView(r.Console, r.shownOutput())
	r.sweep.Hurry, r.sweep.Watcher, r.sweep.Warn = hurry, view, view.Warn
	outcome, err := r.sweep.Run(ctx, tenure)
	release()
	view.Close()
	if err != nil {
		return err
	}
	return r.report(tenure.Folder, outcome)
}

// shownOutput is where tasks' standard output is shown, or nil.
func (r *run) shownOutput() *os.File {
	switch {
	case r.output != "show":
		return nil
	case r.json:
		return r.Err
	}
	return r.Out
}

func (r *run) report(folder journal.Folder, outcome coord.Outcome) error {
	logs := shell.Join([]string{r.program, "logs", string(folder)})
	if r.sweep.Discard {
		logs = ""
	}
	r.Summary(outcome, logs, r.source.commandLine(r.program, folder))
	totals := outcome.State.Totals()
	var lost error
	if r.json {
		if lost = r.JSON(runTotals{string(folder), totals}); lost != nil {
			r.Error(fmt.Errorf("cannot write the JSON: %w", diag.Cause(lost)))
		}
	}
	switch {
	case outcome.Stopped != nil && !errors.Is(outcome.Stopped, coord.ErrFailFast):
		return exitStopped
	case totals.Succeeded < totals.Tasks, lost != nil:
		return exitFailed
	}
	return nil
}
