package cli

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"berth/internal/bind"
	"berth/internal/diag"
	dialect "berth/internal/dialect/slurm"
	"berth/internal/job"
	"berth/internal/mask"
	"berth/internal/probe"
	"berth/internal/proc"
	"berth/internal/rank"
)

var srun = rank.Launcher{Name: "srun", Local: dialect.LocalRankVariable, Global: dialect.RankVariable, DealsGPUs: true, Complete: dialect.CompleteSeat}

// execution is one call of berth exec.
type execution struct {
	*app
	use     probe.Options
	request bind.Request
	visible string
}

func (a *app) execCommand() *cobra.Command {
	e := &execution{app: a}
	cmd := &cobra.Command{
		Use:   "exec [flags] -- COMMAND...",
		Short: "Give a launcher's rank its GPU and the cores beside it",
		Long: `  srun berth exec -- ./simulate
  mpirun -np 8 berth exec --visible all -- ./simulate
  torchrun --nproc-per-node 4 --no-python berth exec -- python train.py

Stands in for a site's wrapper script. It finds its local rank, picks its GPU from those that it was
given, binds itself to the cores beside that GPU, and becomes the command.`,
		RunE: func(_ *cobra.Command, argv []string) error {
			if len(argv) == 0 {
				return diag.Errorf("there is no command to run").Hint("write it after --, as in: srun berth exec -- ./simulate")
			}
			return e.run(argv)
		},
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.SetInterspersed(false)
	flags.Var(&parsed{parse: func(text string) error {
		if e.visible = text; text != "own" && text != "all" {
			return errors.New("it must be own or all")
		}
		return nil
	}}, "visible", "`WHICH` GPUs a rank sees: own, or all with its own at its local rank (default own, and all under torchrun)")
	rankFlags(flags, &e.request, "what the launcher says")
	bindFlag(flags, &e.use)
	useFlags(flags, &e.use)
	return cmd
}

func (e *execution) run(argv []string) error {
	seat, err := rank.Find(e.env, srun)
	if err != nil {
		return err
	}
	if _, err := e.withSite(&e.use); err != nil {
		return err
	}
	node, err := e.probeHere(e.use)
	if err != nil {
		return err
	}
	if seat.Local == 0 {
		e.warnAll(node.Warnings)
	}
	part, err := rank.Place(node, seat, e.request, func() mask.Set {
		var cpus []int
		if pid := proc.Giver(seat.Entry); pid > 0 { // it is 0 outside this PID namespace
			cpus, _ = proc.AffinityOf(pid)
		}
		return mask.Of(cpus...)
	})
	if err != nil {
		return err
	}
	if err := e.checkSharing(node, part); err != nil {
		return err
	}
	showAll := e.visible == "all" || e.visible == "" && seat.Launcher == rank.Torchrun
	if seat.Local == 0 && seat.Global <= 0 {
		e.warnOfLaunch(node, seat, part.Dealt && showAll)
	}
	e.warnAll(part.Warnings)
	if err := proc.BindSelf(node.Binding(part.Slot)); err != nil {
		e.Warn(fmt.Sprintf("local rank %d keeps the CPUs that it was given: %v", seat.Local, err))
	}
	err = proc.Exec(argv, part.Environment(e.env, node, seat, showAll))
	e.Error(fmt.Errorf("cannot run %s: %w", argv[0], err))
	return exitCode(proc.FailureCode(err))
}

// warnOfLaunch says what holds for every rank.
func (e *execution) warnOfLaunch(node *probe.Node, seat job.Seat, peersHidden bool) {
	e.warnAll(node.Notes())
	if seat.Launcher == "" {
		e.Warn("no launcher has set a local rank, so this is taken as the only one; to give one, set " + rank.LocalVariable)
	}
	if peersHidden {
		e.Warn(seat.Launcher + " has hidden each rank's GPU from the others, which --visible all cannot undo; ask for GPUs for each node, not each rank")
	}
}

func (e *execution) checkSharing(node *probe.Node, part rank.Part) error {
	if !part.Shares {
		return nil
	}
	exclusive, err := node.Exclusive(e.env)
	if err != nil {
		e.Warn(err.Error())
	}
	if exclusive != nil {
		return diag.Errorf("ranks would share GPU %s, which is in exclusive-process mode, and a second process there would fail", diag.List(exclusive, 8)).
			Hint("give each rank a whole GPU, or first start MPS on each node with nvidia-cuda-mps-control -d")
	}
	return nil
}
