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
