package proc

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// Work is what processes have done, with those that they have waited for.
type Work struct {
	CPU time.Duration
	// Read and Written are bytes, through any cache or pipe. They mean nothing unless Counted.
	Read, Written int64
	Counted       bool
}

// Plus is the work of both.
func (w Work) Plus(other Work) Work {
	return Work{w.CPU + other.CPU, w.Read + other.Read, w.Written + other.Written, w.Counted || other.Counted}
}

// AtLeast is for two looks at the same processes, either of which may have missed some.
func (w Work) AtLeast(other Work) Work {
	return Work{max(w.CPU, other.CPU), max(w.Read, other.Read), max(w.Written, other.Written), w.Counted || other.Counted}
}

func parseIO(counts string) (w Work) {
	var err error
	w.Read, err = strconv.ParseInt(field(counts, "rchar"), 10, 64)
	w.Written, _ = strconv.ParseInt(field(counts, "wchar"), 10, 64) // it comes with the other
	w.Counted = err == nil
	return w
}

// WorkOf adds it up. It falls when a process ends that none of the others waits for.
func WorkOf(pids []int) (w Work) {
	for _, pid := range pids {
		if s, err := readStat(pid); err == nil {
			w = w.Plus(Work{CPU: s.cpu}).Plus(parseIO(read(pid, "io")))
		}
	}
	return w
}

// A Tree is a program's processes.
type Tree interface {
	// Members lists them, parents first.
	Members() []int
	// WorkSoFar is that of those members, and of any that have ended.
	WorkSoFar(members []int) Work
}

// Under is the [Tree] below a process that is not this one's.
type Under int

// Members implements [Tree].
func (u Under) Members() []int {
	if all := withDescendants([]int{int(u)}); len(all) > 0 {
		return all[1:]
	}
	return nil
}

// WorkSoFar implements [Tree].
func (Under) WorkSoFar(members []int) Work { return WorkOf(members) }

// An Account is the kernel's, of processes that have ended.
type Account struct {
	Work
	Peak int64 // the memory of the largest, or 0 if that is not known
}

// Account covers the command, all that it has waited for, and its orphans. It is for when they have all ended.
func (f *Family) Account() Account {
	f.supervisor.mu.Lock()
	defer f.supervisor.mu.Unlock()
	delete(f.supervisor.counted, f)
	return f.account
}

// WorkSoFar implements [Tree].
func (f *Family) WorkSoFar(members []int) Work {
	s := f.supervisor
	s.mu.Lock()
	if f.counts == nil && s.leaders[f.pid] == f { // once it has ended, only root may open this, but anyone may read it
		f.counts, _ = os.Open("/proc/" + strconv.Itoa(f.pid) + "/io") // or only the looks count
	}
	ended := f.account.Work
	s.mu.Unlock()
	return ended.Plus(WorkOf(members))
}

// lastCounts reads the I/O of a command that has ended and has not been reaped.
func (f *Family) lastCounts() {
	if f.counts != nil {
		counts := make([]byte, 512)
		n, _ := f.counts.ReadAt(counts, 0) // it is shorter
		f.account.Work = f.account.Plus(parseIO(string(counts[:n])))
		_ = f.counts.Close() // it was only read
	}
}

func (f *Family) charge(usage *syscall.Rusage, floor func(peak int64) bool) {
	f.account.CPU += time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
	if peak := usage.Maxrss << 10; peak > f.account.Peak && !floor(peak) {
		f.account.Peak = peak
	}
}

// inherited reports whether a peak may be only this process's own, which a command is charged with until its exec.
func (s *Supervisor) inherited(peak int64) bool {
	if peak > s.ownPeak {
		_, _ = fmt.Sscan(field(read(os.Getpid(), "status"), "VmHWM"), &s.ownPeak) // or every peak is believed
		s.ownPeak = s.ownPeak<<10 + 1<<20                                         // the kernel's count is rough
	}
	return peak <= s.ownPeak
}

// Memory measures that of one tree, time after time.
type Memory struct {
	unique float64   // the part of the quick sum that is not counted twice
	count  int       // of processes, when that was measured
	due    time.Time // when it may be again
}

// Of returns the bytes that processes hold together. Pages that they share count once, but finding those that a fork has
// left in common takes milliseconds a gigabyte, so that is done only now and then.
func (m *Memory) Of(pids []int) int64 {
	var own, shared int64
	for _, pid := range pids {
		var size, resident, mapped int64
		if _, err := fmt.Sscan(read(pid, "statm"), &size, &resident, &mapped); err == nil {
			own, shared = own+resident-mapped, max(shared, mapped)
		}
	}
	sum := (own + shared) * int64(os.Getpagesize())
	if len(pids) < 2 || sum < 64<<20 {
		return sum
	}
	if began := time.Now(); began.After(m.due) || len(pids) > 2*m.count {
		var exact int64
		for _, pid := range pids {
			kib, _ := strconv.ParseInt(strings.TrimSuffix(field(read(pid, "smaps_rollup"), "Pss_Anon"), " kB"), 10, 64) // an old kernel has none
			exact += kib << 10
		}
		if m.unique, m.count, m.due = 1, len(pids), time.Now().Add(3000*time.Since(began)); exact > 0 {
			m.unique = min(1, float64(exact+shared*int64(os.Getpagesize()))/float64(sum))
		}
	}
	return int64(float64(sum) * m.unique)
}
