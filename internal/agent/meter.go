package agent

import (
	"bufio"
	"sync"
	"time"

	"berth/internal/gpu"
)

// meter tells when the node's GPUs were last at work. It starts when it is first asked.
type meter struct {
	start func()

	mu      sync.Mutex
	heard   map[int]time.Time // or when the meter started
	known   map[int]bool
	working map[int]time.Time
}

// meterLimit is how long a reading is waited for, and is good for. nvidia-smi hangs on a GPU that has failed.
const meterLimit = 20 * time.Second

func (a *agent) newMeter() *meter {
	m := &meter{heard: map[int]time.Time{}, known: map[int]bool{}, working: map[int]time.Time{}}
	gpus := &a.node.GPUs
	m.start = sync.OnceFunc(func() {
		var silent []gpu.Use
		for i := range gpus.Devices {
			m.heard[i], silent = time.Now(), append(silent, gpu.Use{Device: i, Percent: gpu.UnknownUse})
		}
		go func() {
			defer m.note(silent)
			if gpus.Vendor != gpu.NVIDIA {
				for ; a.stopping.Err() == nil; time.Sleep(time.Second / 2) {
					m.note(a.node.ReadUse())
				}
			} else if _, printed, err := a.supervisor.Follow(a.node.env, gpu.UseQuery...); err == nil {
				defer printed.Close()
				for lines := bufio.NewScanner(printed); lines.Scan(); {
					m.note(gpus.ParseUse(lines.Text()))
				}
			}
		}()
	})
	return m
}

func (m *meter) note(uses []gpu.Use) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, use := range uses {
		m.heard[use.Device], m.known[use.Device] = time.Now(), use.Percent != gpu.UnknownUse
		if use.Percent > 0 {
			m.working[use.Device] = time.Now()
		}
	}
}

// A reading is what can be said of some GPUs. A later one here outweighs an earlier.
type reading int

const (
	idle reading = iota
	unknown
	awaited
	working
)

// read says whether any of the GPUs has worked since then.
func (m *meter) read(gpus []int, since time.Time) (r reading) {
	if len(gpus) == 0 {
		return unknown
	}
	m.start()
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, i := range gpus {
		known, answered := m.known[i]
		switch fresh := time.Since(m.heard[i]) < meterLimit; {
		case m.working[i].After(since):
			return working
		case !answered && fresh:
			r = max(r, awaited)
		case !known || !fresh:
			r = max(r, unknown)
		}
	}
	return r
}
