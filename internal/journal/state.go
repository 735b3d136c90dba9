package journal

import (
	"fmt"

	"berth/internal/diag"
	"berth/internal/proc"
)

// TaskState is where a task stands.
type TaskState string

// The states.
const (
	Pending    TaskState = "pending"
	Running    TaskState = "running"
	Succeeded  TaskState = "succeeded"
	Failed     TaskState = "failed"
	Unfinished TaskState = "unfinished"
)

// Task is a task and how its last attempt went.
type Task struct {
	Command  string
	State    TaskState
	Attempts int
	Node     string
	Reason   string // why it did not succeed
	Tail     string
	InRun    bool // false once it has left the source
}

// State is what a journal says. The zero value is an empty run.
type State struct {
	Epoch  int               // of the last coordinator that began
	Ended  bool              // that coordinator has finished
	Dir    string            // where it ran
	Agents []proc.ID         // its agents and their keepers
	Inputs map[string]string // digests by path

	tasks []Task // by id, from 1
}

// idGap bounds how far an id may lie beyond the last, as it does when records were cut out.
const idGap = 1 << 16

// Apply is the only way in which a State changes, live or replayed. A success is final, and only a
// task's current attempt can finish. Events about tasks that were never defined are passed over.
func (s *State) Apply(e *Event) error {
	t := s.Task(e.Task)
	switch e.Kind {
	case Begin:
		if e.Version > Version {
			return diag.Errorf("it has format version %d, and this berth reads up to version %d", e.Version, Version).
				Hint("use the newer berth that wrote it")
		}
		s.Abandon()
		s.Epoch, s.Ended, s.Dir, s.Agents = e.Epoch, false, e.Dir, nil
	case Define:
		return s.define(e)
	case Drop:
		if t != nil {
			t.InRun = false
		}
	case Input:
		if s.Inputs == nil {
			s.Inputs = map[string]string{}
		}
		s.Inputs[e.Path] = e.Digest
	case Join:
		s.Agents = append(s.Agents, e.Processes...)
	case Start:
		if t != nil && t.State != Succeeded && e.Attempt > t.Attempts {
			t.State, t.Attempts, t.Node, t.Reason, t.Tail = Running, e.Attempt, e.Node, "", ""
		}
	case Finish:
		if t != nil && t.State != Succeeded && e.Attempt >= t.Attempts {
			t.State, t.Attempts, t.Reason, t.Tail = finalState(e.State), e.Attempt, e.Reason, e.Tail
		}
	case End:
		s.Abandon()
		s.Ended = true
	}
	return nil
}

// finalState returns a constant, so that a million tasks do not each keep a copy of it.
func finalState(state TaskState) TaskState {
	switch state {
	case Succeeded:
		return Succeeded
	case Failed:
		return Failed
	}
	return Unfinished
}

func (s *State) define(e *Event) error {
	if e.Task < 1 || e.Task > len(s.tasks)+idGap {
		return fmt.Errorf("it defines task %d after only %d", e.Task, len(s.tasks))
	}
	for len(s.tasks) < e.Task {
		s.tasks = append(s.tasks, Task{})
	}
	t := &s.tasks[e.Task-1]
	if t.State == "" {
		t.Command, t.State = e.Command, Pending
	}
	t.InRun = true
	return nil
}

// Abandon makes the running tasks unfinished, for when their coordinator is known to be gone.
func (s *State) Abandon() {
	for i := range s.tasks {
		if t := &s.tasks[i]; t.State == Running {
			t.State, t.Reason = Unfinished, "its coordinator ended"
		}
	}
}

// LastID is the highest id that a task has had.
func (s *State) LastID() int { return len(s.tasks) }

// Task returns the task with this id, or nil.
func (s *State) Task(id int) *Task {
	if id < 1 || id > len(s.tasks) || s.tasks[id-1].State == "" {
		return nil
	}
	return &s.tasks[id-1]
}

// All yields the tasks that are in the run, in order of id.
func (s *State) All(yield func(id int, t *Task) bool) {
	for i := range s.tasks {
		if s.tasks[i].InRun && !yield(i+1, &s.tasks[i]) {
			return
		}
	}
}

// Totals counts a whole run. The last three add up to the first.
type Totals struct {
	Tasks     int `json:"tasks"`
	Succeeded int `json:"succeeded"`
	Failed    int `json:"failed"`
	NotRun    int `json:"not_run"`
}

// Add counts one more task.
func (t *Totals) Add(state TaskState) {
	t.Tasks++
	switch state {
	case Succeeded:
		t.Succeeded++
	case Failed:
		t.Failed++
	default:
		t.NotRun++
	}
}

// Totals counts the tasks that are in the run.
func (s *State) Totals() (totals Totals) {
	for _, t := range s.All {
		totals.Add(t.State)
	}
	return totals
}

// Identify gives each command its id: the nth of several identical commands is the nth such task that
// the run has ever had, and one that it has not had gets a new id.
func (s *State) Identify(commands []string) []int {
	first := make(map[string]int32, len(s.tasks)) // the lowest id not yet given out
	next := make([]int32, len(s.tasks)+1)         // the id after this one with the same command
	for id := len(s.tasks); id >= 1; id-- {
		if t := s.Task(id); t != nil {
			next[id], first[t.Command] = first[t.Command], int32(id)
		}
	}
	ids, last := make([]int, len(commands)), len(s.tasks)
	for i, command := range commands {
		if id := first[command]; id != 0 {
			ids[i], first[command] = int(id), next[id]
		} else {
			last++
			ids[i] = last
		}
	}
	return ids
}
