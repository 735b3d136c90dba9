package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"syscall"

	"github.com/spf13/cobra"

	"berth/internal/diag"
	"berth/internal/job"
	"berth/internal/probe"
	"berth/internal/proc"
	"berth/internal/softenv"
	"berth/internal/softenv/envpack"
	"berth/internal/stage"
)

func (a *app) envRunCommand() *cobra.Command {
	var asked job.Software
	var scratch string
	cmd := &cobra.Command{
		Use:   "run [flags] -- COMMAND...",
		Short: "Run one command here, in the software that a job would have",
		Long: `  berth env run --layer mine -- python3 -c 'import graphistry'
  berth env run --env-pack ml.pack -- python --version

Ends with the command's exit code.`,
		RunE: func(cmd *cobra.Command, argv []string) error {
			if len(argv) == 0 {
				return diag.Errorf("there is no command to run").Hint("write it after --, as in: berth env run --module python -- python3 --version")
			}
			return a.runIn(cmd.Context(), asked, scratch, argv)
		},
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.SetInterspersed(false)
	softwareFlags(flags, &asked)
	flags.StringVar(&scratch, "scratch", "", "unpack in `DIR` (default the site's place, or $TMPDIR)")
	return cmd
}

func (a *app) runIn(ctx context.Context, asked job.Software, scratch string, argv []string) error {
	profile, err := a.loadSite(a.library())
	if err != nil {
		return err
	}
	left, err := a.setUp(ctx, asked, profile)
	if err != nil {
		return err
	}
	places, dir := scratchPlaces(profile), ""
	if scratch != "" {
		places = []string{a.absolute(scratch)}
	}
	if left.Pack != nil {
		if dir, err = a.makeScratch(places); err != nil {
			return err
		}
		defer stage.Remove(dir)
		defer stage.Remove(left.Pack.Link)
		if err := a.unpack(ctx, left.Pack, dir); err != nil {
			return err
		}
	}
	if left.Container != nil {
		in := softenv.Inside{Dir: a.absolute(".")}
		if node, err := probe.Here(a.env, nil, probe.Options{}); err == nil && len(node.GPUs.Devices) > 0 {
			in.GPUs = node.GPUs.Vendor
		}
		argv, a.env = left.Container.On(a.env, dir).Around(argv, a.env, in)
	}
	// The shell finds the program on the new PATH, and says why if it cannot.
	if argv = append([]string{"/bin/bash", "-c", `exec -- "$@"`, "berth"}, argv...); left.Pack == nil {
		return proc.Exec(argv, a.env)
	}
	return a.attend(argv, a.env, func(s os.Signal) os.Signal { return s }, syscall.SIGUSR1, syscall.SIGUSR2)
}

func (a *app) makeScratch(places []string) (dir string, err error) {
	err = errors.New("it is not set")
	for _, place := range places {
		if place = os.Expand(place, a.env.Get); place != "" {
			if dir, err = os.MkdirTemp(a.absolute(place), "berth-"); err == nil {
				return dir, nil
			}
		}
	}
	return "", fmt.Errorf("cannot make a scratch folder in %s: %w", places[len(places)-1], diag.Cause(err))
}

func (a *app) unpack(ctx context.Context, p *envpack.Pack, dir string) error {
	ctx, _, release := catchStops(ctx)
	defer release()
	room, _, err := stage.RoomIn(filepath.Dir(dir))
	if err != nil {
		return err
	}
	if quota, _ := job.ParseSize(a.env.Get(scratchSizeVariable)); quota > 0 && int64(quota) < room.Bytes { // most jobs have none
		room = stage.Room{Bytes: int64(quota), Limit: "the job's quota"}
	}
	added, err := p.Install(ctx, filepath.Join(dir, "env"), room, a.env, func(note string) { a.Say("%s", note) })
	a.env = a.env.With(added...)
	return err
}
