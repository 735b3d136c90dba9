package slurm

import "berth/internal/shell"

// Variables, as patterns for [environ.Env.Without].
var (
	// RequestVariables echo the job's options, and srun reads them as its own. They must go before a
	// step can ask for a whole node.
	RequestVariables = []string{
		"SLURM_GPUS", "SLURM_GPUS_PER_*", "SLURM_GPU_BIND", "SLURM_NTASKS_PER_*", "SLURM_CPUS_PER_*",
		"SLURM_MEM_PER_*", "SLURM_DISTRIBUTION", "SLURM_TRES_PER_TASK", "SLURM_TRES_BIND", "SLURM_GRES",
		"SLURM_CPU_BIND*", "SLURM_EXACT", "SLURM_EXCLUSIVE", "SLURM_OVERLAP", "SLURM_HINT", "SLURM_LABELIO",
		"SRUN_CPUS_PER_TASK",
	}

	// RankVariables place a process in a step. A framework that finds them takes the task for one
	// rank of many, and waits for the others.
	RankVariables = []string{
		"SLURM_PROCID", "SLURM_LOCALID", "SLURM_NODEID", "SLURM_GTIDS", "SLURM_NTASKS", "SLURM_NPROCS",
		"SLURM_NTASKS_PER_NODE", "SLURM_TASK_PID", "SLURM_STEP*", "SLURM_SRUN_*", "SLURM_PMI*", "SLURM_CPU_BIND*",
	}

	// NodeVariables are true only on the node where they were set.
	NodeVariables = []string{"SLURMD_NODENAME", "SLURM_CPUS_ON_NODE", "SLURM_GPUS_ON_NODE", "SLURM_TOPOLOGY_ADDR"}

	// FirstNodeVariables describe the first node, and Slurm does not correct them on the others.
	FirstNodeVariables = []string{"SLURM_JOB_GPUS"}
)

// SrunGuard is an exported bash function that makes an srun inside a task's script fail at once in
// this job, where it would wait for ever behind the agents. No variable does that: srun 22.05 does not
// read SLURM_IMMEDIATE. It lets --overlap through, and the srun of any job that the task submits.
func SrunGuard(jobID string) string {
	return `BASH_FUNC_srun%%=() { if [[ ${SLURM_JOB_ID-} == ` + shell.Quote(jobID) + ` && " $* " != *" --overlap "* ]]; then ` +
		`echo "berth: a task must not call srun, which would wait for ever for what berth holds; run the program directly" >&2; ` +
		`return 1; fi; command srun "$@"; }`
}
