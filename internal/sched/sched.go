// Package sched is what berth needs of a scheduler. Its subpackages know each one's ways.
package sched

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"berth/internal/environ"
	"berth/internal/job"
	"berth/internal/proc"
	"berth/internal/site"
)

// Scheduler is one scheduler, as seen from this process's environment.
type Scheduler interface {
	// Name is as --scheduler spells it.
	Name() string
	// Presence starts no command, so it is cheap and cannot hang.
	Presence() Presence
	// Allocation describes the job that this process is in. It is called only when InJob.
	Allocation(ctx context.Context) (*Allocation, error)
	// JobLife reports whether a job still runs. Any doubt gives Unknown.
	JobLife(ctx context.Context, id string) proc.Life
	// SubmitLine is a command that runs line, which is bash, in a job with GPUs.
	SubmitLine(line string) string
}

// Describer is a [Scheduler] that can tell of its cluster.
type Describer interface {
	// Version is "" if the scheduler is not installed.
	Version(ctx context.Context) string
	Describe(ctx context.Context) (*site.Profile, error)
}

// Presence is how this host stands to a scheduler.
type Presence int

// The possibilities.
const (
	Absent Presence = iota // which it is if merely installed
	SetUp                  // this is a login node
	InJob
)

// Allocation is the nodes and time that a job got or, outside a job, this machine.
type Allocation struct {
	Scheduler string
	JobID     string    // "" outside a job
	Element   string    // its index in a job array, or ""
	Restart   int       // how often the job has been requeued
	End       time.Time // zero if there is none, or it is not known
	Unlimited bool      // there is none
	Nodes     []Node
	Here      string // the node that this process is on, or "" if it is on none of them

	// Launcher starts the agents. If it is nil there is one node, and its agent is a child process.
	Launcher Launcher
	// Refusal, if not nil, says why no work may be started from this process.
	Refusal error
	// Env is the environment for tasks, and NodeVariables are those in it that hold only here.
	Env           environ.Env
	NodeVariables []string
	Warnings      []string
}

// Node is a host of an allocation.
type Node struct {
	Name  string
	Grant *job.Grant // nil if no scheduler says
}

// Hosts lists the nodes' names.
func (a *Allocation) Hosts() []string {
	hosts := make([]string, len(a.Nodes))
	for i, node := range a.Nodes {
		hosts[i] = node.Name
	}
	return hosts
}

// Node looks a node up by name.
func (a *Allocation) Node(name string) (Node, bool) {
	i := slices.IndexFunc(a.Nodes, func(n Node) bool { return n.Name == name })
	if i < 0 {
		return Node{}, false
	}
	return a.Nodes[i], true
}

// A Launcher returns the commands that start agent once on each node. It completes agent with
// [NodeFlag] or [NodeVariableFlag], so that each knows its name.
type Launcher func(agent []string) []Launch

// The ways to tell an agent which node it is.
const (
	NodeFlag         = "node"
	NodeVariableFlag = "node-variable"
)

// Launch is one command that starts agents, and runs for as long as they do.
type Launch struct {
	Argv  []string
	Env   environ.Env
	Nodes []string
	// Casualties, if not nil, lists the nodes whose agent a line of the command's output says has ended.
	Casualties func(line string) []string
}

// ThisHost is the short name of this machine.
func ThisHost() string {
	host, err := os.Hostname()
	if host, _, _ = strings.Cut(host, "."); err != nil || host == "" {
		return "localhost"
	}
	return host
}

// IsFile reports whether path names a file with something in it.
func IsFile(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular() && info.Size() > 0
}

// queryLimit bounds the wait for a scheduler that hangs.
const queryLimit = 60 * time.Second

// Query runs one of a scheduler's commands and returns what it prints. An error quotes its complaint.
func Query(ctx context.Context, env environ.Env, name string, args ...string) (string, error) {
	path := proc.Which(env, name)
	if path == "" {
		return "", fmt.Errorf("%s is not on PATH", name)
	}
	return proc.Output(ctx, queryLimit, env, "", path, args...)
}
