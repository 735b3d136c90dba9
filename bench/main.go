// Bench measures bin/berth beside its peers, in one run, and exits 1 if a target is missed. Run it
// from the project's folder. docs/performance.md has the method and the current figures.
package main

import (
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"time"
)

var rounds = flag.Int("rounds", 5, "how often each command is run; the median counts")

// eightGPUs gives berth eight slots, by name alone, whatever GPUs this machine has.
const eightGPUs = "BERTH_FSROOT=flat CUDA_VISIBLE_DEVICES=a,b,c,d,e,f,g,h "

type bench struct {
	dir    string // where commands run
	missed bool
}

func main() {
	log.SetFlags(0)
	flag.Parse()
	if err := run(); err != nil {
		log.Fatal("bench: ", err)
	}
}

func run() error {
	built, err := filepath.Abs("bin/berth")
	if err != nil {
		return err
	}
	b := &bench{}
	if b.dir, err = os.MkdirTemp("", "berth-bench-"); err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(b.dir) }()
	for name, value := range map[string]string{"PATH": b.dir + "/bin:" + os.Getenv("PATH"), "BERTH_SCHEDULER": "local", "BUILT": built} {
		if err := os.Setenv(name, value); err != nil {
			return err
		}
	}
	// A copy is measured, as users run one. The linker's own file starts about a millisecond slower while it is in the kernel's cache.
	if _, err := b.shell(`mkdir bin; cp "$BUILT" bin; yes /bin/true | head -5000 >true.txt; yes 'sleep 0.1' | head -400 >sleep.txt`); err != nil {
		return err
	}
	if err := b.writeMachines(); err != nil {
		return err
	}
	for _, part := range []func() error{b.overhead, b.fullness, b.memory, b.exec, b.check, b.sampling, b.largeReport, b.files, b.packs, b.cluster} {
		if err := part(); err != nil {
			return err
		}
	}
	if b.missed {
		return errors.New("a target was missed")
	}
	return nil
}

func (b *bench) overhead() error {
	cores := strconv.Itoa(runtime.NumCPU())
	// xargs has no way to take a command from its input, so it passes each line to /bin/true.
	costs, err := b.compare(*rounds,
		eightGPUs+"berth run true.txt", "xargs -P8 -n1 /bin/true <true.txt",
		"berth run --gpus-per-task 0 true.txt", "xargs -P"+cores+" -n1 /bin/true <true.txt")
	if err != nil {
		return err
	}
	b.atMost("5,000 x /bin/true on 8 slots, CPU against xargs", costs[0].cpu, costs[1].cpu, 1.3)
	b.atMost("the same, each bound to one of "+cores+" cores", costs[2].cpu, costs[3].cpu, 1.3)

	if _, err := exec.LookPath("parallel"); err != nil {
		fmt.Println("not measured: GNU parallel is not installed")
		return nil
	}
	peer, err := b.compare(1, "PARALLEL_HOME=. parallel --will-cite -j8 --joblog joblog <true.txt")
	if err == nil {
		b.report("the same on 8 slots, CPU against GNU parallel --joblog", ratio(costs[0].cpu, peer[0].cpu), "", true)
	}
	return err
}

func (b *bench) fullness() error {
	costs, err := b.compare(*rounds, eightGPUs+"berth run sleep.txt", "cut -d' ' -f2 sleep.txt | xargs -P8 -n1 sleep")
	if err == nil {
		b.atMost("400 x sleep 0.1 on 8 slots, wall time against xargs", costs[0].wall, costs[1].wall, 1.03)
	}
	return err
}

// memory has a last task read its agent's peak, after 5,000 others and 1 GiB of output.
func (b *bench) memory() error {
	_, err := b.shell(`{ cat true.txt; echo 'head -c 1G /dev/zero; grep VmHWM /proc/$PPID/status >peak'; } | ` +
		eightGPUs + `berth run --output keep --dir large -; rm -r large`)
	if err != nil {
		return err
	}
	var kib float64
	peak, _ := os.ReadFile(filepath.Join(b.dir, "peak"))
	if _, err := fmt.Sscanf(string(peak), "VmHWM: %f", &kib); err != nil {
		return fmt.Errorf("reading the agent's peak memory: %w", err)
	}
	b.report("an agent's peak memory", fmt.Sprintf("%.1f MiB", kib/1024), "under 30 MiB", kib < 30*1024)
	return nil
}

type cost struct{ cpu, wall time.Duration }

// shell runs a line, and returns its cost with that of all its descendants.
func (b *bench) shell(line string) (cost, error) {
	cmd := exec.Command("bash", "-ec", line)
	cmd.Dir = b.dir
	began := time.Now()
	if out, err := cmd.CombinedOutput(); err != nil {
		return cost{}, fmt.Errorf("%s: %w\n%s", line, err, out)
	}
	return cost{cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime(), time.Since(began)}, nil
}

// compare runs the lines in turn, so that a change in the machine's load meets them all, and returns
// their medians.
func (b *bench) compare(rounds int, lines ...string) ([]cost, error) {
	cpu, wall := make([][]time.Duration, len(lines)), make([][]time.Duration, len(lines))
	for range rounds {
		for i, line := range lines {
			c, err := b.shell(line)
			if err != nil {
				return nil, err
			}
			cpu[i], wall[i] = append(cpu[i], c.cpu), append(wall[i], c.wall)
		}
	}
	medians := make([]cost, len(lines))
	for i := range lines {
		medians[i] = cost{median(cpu[i]), median(wall[i])}
	}
	return medians, nil
}

func median(d []time.Duration) time.Duration { return slices.Sorted(slices.Values(d))[len(d)/2] }

func ratio(ours, theirs time.Duration) string {
	return fmt.Sprintf("%.3f (%.2f s / %.2f s)", ours.Seconds()/theirs.Seconds(), ours.Seconds(), theirs.Seconds())
}

func (b *bench) atMost(what string, ours, theirs time.Duration, limit float64) {
	b.report(what, ratio(ours, theirs), fmt.Sprint("at most ", limit), ours.Seconds() <= limit*theirs.Seconds())
}

func (b *bench) report(what, figure, target string, met bool) {
	if !met {
		b.missed, target = true, target+": MISSED"
	}
	fmt.Println(strings.TrimSpace(fmt.Sprintf("%-58s %-28s %s", what, figure, target)))
}
