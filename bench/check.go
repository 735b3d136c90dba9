package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/rogpeppe/go-internal/txtar"
)

// setUp lengthens the tests' scripts to what people's usually are.
var setUp = strings.Repeat(`
# Find the software and the data.
module load cuda/12.4 python/3.11
export DATA="${SCRATCH:-$HOME}/data/$(date +%F)" OMP_NUM_THREADS=8
if [ ! -d "$DATA" ]; then mkdir -p "$DATA" && echo "made $DATA"; fi
`, 10)

func (b *bench) check() error {
	const scripts, limit = 650, time.Second
	samples, err := txtar.ParseFile("internal/check/testdata/valid.txtar")
	if err != nil {
		return err
	}
	for i := range scripts {
		text := string(samples.Files[i%len(samples.Files)].Data) + setUp
		if err := os.WriteFile(filepath.Join(b.dir, fmt.Sprintf("script-%d.sh", i)), []byte(text), 0o666); err != nil {
			return err
		}
	}
	costs, err := b.compare(*rounds, "berth check --site none script-*.sh >findings", "for s in script-*.sh; do bash -n $s 2>/dev/null || :; done")
	if err == nil {
		b.report("checking 650 scripts, wall time against bash -n on each", ratio(costs[0].wall, costs[1].wall), fmt.Sprint("under ", limit), costs[0].wall < limit)
	}
	return err
}

// scripts are of a tenth of the stated limit, and just under it.
func (b *bench) scripts() error {
	const header, step = "#!/bin/bash\n#SBATCH -N2 -t 1:00:00 --gres=gpu:4\n", "srun -n8 ./simulate --seed \"$SLURM_JOB_ID\"\n"
	for name, size := range map[string]int{"small.sh": 400_000, "large.sh": 4_000_000} {
		if err := os.WriteFile(filepath.Join(b.dir, name), []byte(header+strings.Repeat(setUp+step, size/len(setUp+step))), 0o666); err != nil {
			return err
		}
	}
	for _, command := range []string{"check", "convert --to lsf"} {
		line := "berth " + command + " --site none %s >out || (($? == 1))"
		costs, err := b.compare(*rounds, fmt.Sprintf(line, "large.sh"), fmt.Sprintf(line, "small.sh"))
		if err != nil {
			return err
		}
		b.tenfold("script for "+command, costs[0].wall, costs[1].wall)
	}
	return nil
}
