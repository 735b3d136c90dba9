package agent

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strconv"
	"time"

	"berth/internal/diag"
	"berth/internal/environ"
	"berth/internal/gpu"
	"berth/internal/job"
	"berth/internal/output"
	"berth/internal/proc"
	"berth/internal/topo"
	"berth/internal/wire"
)

// Resources are what may be used on this node.
type Resources struct {
	GPUs     gpu.Set
	Cores    []topo.Core
	Mem      job.Size
	Warnings []string
}

// rootVar names a folder with a copy of /sys, /proc and /dev, to look for hardware in.
const rootVar = "BERTH_FSROOT"

// Probe finds what a process with env may use here, within grant if that is not nil.
func Probe(env environ.Env, grant *job.Grant) (Resources, error) {
	allowed, err := proc.Affinity()
	if err != nil {
		return Resources{}, err
	}
	m := gpu.MachineAt(cmp.Or(env.Get(rootVar), "/"))
	r := Resources{GPUs: gpu.Discover(m, env), Cores: topo.Cores(m.Root, allowed), Mem: topo.Memory(m.Root)}
	if grant != nil {
		r.keepWithin(*grant)
	}
	r.Warnings = append(r.GPUs.Warnings, r.Warnings...)
	return r, nil
}

func (r *Resources) keepWithin(grant job.Grant) {
	if !grant.SharedGPU {
		r.GPUs.Limit(grant.GPUs, grant.GPUIndexes)
	}
	if found := len(r.GPUs.Devices); found < grant.GPUs {
		r.Warnings = append(r.Warnings, fmt.Sprintf("the job holds %s here, but only %d can be used", diag.Count(grant.GPUs, "GPU"), found))
	}
	if grant.Mem > 0 && (r.Mem == 0 || grant.Mem < r.Mem) {
		r.Mem = grant.Mem
	}
	if grant.CPUs > 0 && len(r.Cores) > grant.CPUs {
		// Binding could put tasks on the very cores that another job uses.
		r.Warnings = append(r.Warnings, fmt.Sprintf("the job holds %d of %d cores and nothing says which, so tasks are not bound to cores",
			grant.CPUs, len(r.Cores)))
		r.Cores = make([]topo.Core, grant.CPUs)
	}
}

// The variables that describe a process's slot.
const (
	nodeVar    = "BERTH_NODE"
	slotVar    = "BERTH_SLOT"
	portVar    = "BERTH_PORT"
	cpusVar    = "BERTH_CPUS"
	memVar     = "BERTH_MEM_MIB"
	threadsVar = "OMP_NUM_THREADS"
)

// mpiDefaults keep a task's own mpirun inside its slot. Open MPI would bind every task's ranks to the
// first cores of the node, and refuse more ranks than cores.
var mpiDefaults = []string{
	"OMPI_MCA_hwloc_base_binding_policy=none", "OMPI_MCA_rmaps_base_oversubscribe=1", // Open MPI 4
	"PRTE_MCA_hwloc_default_binding_policy=none", "PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe", // Open MPI 5
}

// node turns slots into CPUs and variables.
type node struct {
	Resources
	env        environ.Env // common to all processes
	setThreads bool
}

// awaitLimit bounds the wait for an earlier run's agent.
const awaitLimit = 2 * time.Minute

func (a *agent) setUp(s *wire.Setup) error {
	if err := os.Chdir(s.Dir); err != nil {
		return fmt.Errorf("cannot enter %s: %w", s.Dir, diag.Cause(err))
	}
	if err := a.await(s.Await); err != nil {
		return err
	}
	env := environ.Env(s.Env).Without(s.NodeVariables...).With(environ.Current().Only(s.NodeVariables...)...)
	found, err := Probe(env, s.Grant)
	if err != nil {
		return err
	}
	env = found.GPUs.Clear(env).Without(slotVar, portVar, cpusVar, memVar, proc.MarkVariable).
		With(nodeVar+"="+a.Node, "PWD="+s.Dir).WithDefaults(mpiDefaults...)
	if host, err := os.Hostname(); err == nil && env.Has("HOSTNAME") {
		env = env.With("HOSTNAME=" + host)
	}
	a.node = &node{Resources: found, env: env, setThreads: env.Get(threadsVar) == ""}
	if a.node.setThreads {
		a.node.env = env.Without(threadsVar)
	}
	a.output, a.programs, a.ports = output.NewWriter(s.OutputFile), newPrograms(env.Get("PATH")), newPorts()
	a.results = newResults(a, s.Settle)

	for _, warning := range found.Warnings {
		a.conn.Send(wire.Message{Warning: warning})
	}
	a.conn.Send(wire.Message{Ready: &wire.Ready{Vendor: string(found.GPUs.Vendor), GPUs: found.GPUs.IDs(), Cores: found.Cores, Mem: found.Mem}})
	return nil
}

// await waits until those of the processes that ran on this host have ended.
func (a *agent) await(earlier []proc.ID) error {
	began, said := time.Now(), false
	for _, id := range earlier {
		for id.Life() == proc.Alive && a.stopping.Err() == nil {
			switch waited := time.Since(began); {
			case waited > awaitLimit:
				return fmt.Errorf("process %d, an agent of this run's last coordinator, still runs after %s", id.PID, awaitLimit)
			case waited > 2*time.Second && !said:
				a.conn.Send(wire.Message{Warning: "waiting for the tasks of this run's last coordinator to stop"})
				said = true
			}
			time.Sleep(10 * time.Millisecond)
		}
	}
	return nil
}

// cpus returns the CPUs to bind a process to, or nil to leave it unbound.
func (n *node) cpus(slot wire.Slot) []int {
	var cpus []int
	for _, core := range slot.Cores {
		cpus = append(cpus, n.Cores[core]...)
	}
	return cpus
}

func (n *node) environment(spec *wire.Spec, port int) []string {
	cores := strconv.Itoa(max(1, len(spec.Slot.Cores)))
	own := append(n.GPUs.Select(spec.Slot.GPUs),
		slotVar+"="+strconv.Itoa(spec.Slot.Index), portVar+"="+strconv.Itoa(port), cpusVar+"="+cores)
	if spec.Slot.Mem > 0 {
		own = append(own, memVar+"="+strconv.FormatInt(int64(spec.Slot.Mem/job.MiB), 10))
	}
	if n.setThreads {
		own = append(own, threadsVar+"="+cores)
	}
	return slices.Concat(n.env, spec.Env, own)
}
