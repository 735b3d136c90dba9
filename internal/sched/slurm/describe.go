package slurm

import (
	"context"
	"fmt"
	"time"

	dialect "berth/internal/dialect/slurm"
	"berth/internal/sched"
	"berth/internal/site"
)

// Version implements [sched.Describer]. It does not ask the controller.
func (s Scheduler) Version(ctx context.Context) string {
	out, _ := sched.Query(ctx, s.Env, "sbatch", "--version") // with no sbatch there is no version
	return dialect.ParseVersion(out)
}

// Describe implements [sched.Describer].
func (s Scheduler) Describe(ctx context.Context) (*site.Profile, error) {
	env := s.Env.Without("SINFO_*", "SCONTROL_*")
	var answers [3]string
	for i, argv := range [][]string{
		{"scontrol", "show", "config"}, {"scontrol", "--all", "--oneliner", "show", "partition"}, {"sinfo", "--all", "--exact", "--noheader", "--format=" + dialect.NodeFormat},
	} {
		var err error
		if answers[i], err = sched.Query(ctx, env, argv[0], argv[1:]...); err != nil {
			return nil, fmt.Errorf("cannot ask Slurm about the cluster: %w", err)
		}
	}
	p, err := dialect.ParseCluster(answers[0], answers[1], answers[2])
	if err == nil {
		p.Live, p.Sources = true, []site.Source{{Title: "scontrol and sinfo", Date: time.Now().Format(time.DateOnly)}}
	}
	return p, err
}
