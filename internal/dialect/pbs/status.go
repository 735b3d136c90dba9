package pbs

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"berth/internal/job"
)

// ParseJobs reads qstat -f -t -F json, whose times are in zone.
func ParseJobs(out string, zone *time.Location) (parts []job.Status, err error) {
	answer, err := decode(out)
	eachPart(answer, zone, func(s job.Status, _ object) { parts = append(parts, s) })
	return parts, err
}

// eachPart visits the plain jobs and the elements.
func eachPart(answer object, zone *time.Location, visit func(job.Status, object)) {
	jobs := answer.at("Jobs")
	hasElements := map[string]bool{}
	for id := range jobs {
		if ref, ok := job.ParseRef(id); ok && ref.Index != job.NoIndex {
			hasElements[ref.ID] = true
		}
	}
	for _, id := range slices.Sorted(maps.Keys(jobs)) {
		ref, ok := job.ParseRef(id)
		if !ok || hasElements[id] { // an array's own exit status is 0 whatever its elements'
			continue
		}
		j := jobs.at(id)
		s := status(j, zone)
		if parent := jobs.at(ref.ID); ref.Index != job.NoIndex && j["stime"] == nil && j["Exit_status"] == nil && parent != nil {
			s = unstarted(s, j, parent, zone)
		}
		s.Ref, s.Name = ref, j.text("Job_Name")
		visit(s, j)
	}
}

const waitsItsTurn = "it waits for its turn in the array"

// unstarted is the status of an element that has no record of a run, and so says little for itself.
func unstarted(s job.Status, j, parent object, zone *time.Location) job.Status {
	switch whole := status(parent, zone); {
	case s.State == job.IsPending && whole.State == job.IsRunning:
		s.Reason = waitsItsTurn
	case s.State == job.IsPending || parent["stime"] == nil && whole.State.Over():
		return whole
	case j.text("substate") == finished: // it has run, and PBS keeps no more of it than that
		s.Reason = ""
		s.Exited(0)
	}
	return s
}

// The substates of a job that has ended.
const (
	deleted  = "91"
	finished = "92"
	failed   = "93"
)

// badEndings are the exit statuses that PBS itself gives.
var badEndings = map[int]job.Status{
	-29: {State: job.IsTimeout, Reason: job.OutOfTime},
	-28: {State: job.IsTimeout, Reason: "it reached its limit of CPU time"},
	-27: {State: job.IsFailed, Reason: job.OutOfMemory},
	-26: {State: job.IsFailed, Reason: job.OutOfMemory},
	-25: {State: job.IsFailed, Reason: "it used more CPUs than it asked for"},
	-24: {State: job.IsFailed, Reason: "it used more CPUs than it asked for"},
	-20: {State: job.IsLost, Reason: job.NodeFailed},
	-14: {State: job.IsLost, Reason: job.NodeFailed},
}

func status(j object, zone *time.Location) (s job.Status) {
	switch state := j.text("job_state"); state {
	case "Q", "H", "W", "T":
		s.State, s.Reason = job.IsPending, plainReason(state, j)
		s.Start, _ = time.ParseInLocation(time.ANSIC, j.at("estimated").text("start_time"), zone) // few sites estimate
	case "R", "E", "B":
		s.State = job.IsRunning
	case "S", "U":
		s.State, s.Reason = job.IsRunning, job.IsSuspended
	case "F", "X":
		return ending(j)
	default:
		s.State, s.Reason = job.IsUnknown, "PBS gives its state as "+state
	}
	return s
}

func ending(j object) (s job.Status) {
	code, err := strconv.Atoi(j.text("Exit_status"))
	switch substate := j.text("substate"); {
	case substate == deleted:
		s.State = job.IsCancelled
	case err != nil && substate == finished:
		s.State, s.Reason = job.IsCancelled, job.NeverRan
	case err != nil, code == 0 && substate == failed:
		s.State = job.IsFailed
	case code < 0:
		s = cmp.Or(badEndings[code], job.Status{State: job.IsFailed, Reason: "PBS could not run it (exit status " + strconv.Itoa(code) + ")"})
	case code > 256:
		s.Exited(code - 128)
	default:
		s.Exited(code)
	}
	return s
}

func plainReason(state string, j object) string {
	comment := strings.TrimSpace(j.text("comment"))
	if why, never := strings.CutPrefix(comment, "Can Never Run: "); never {
		return job.NeverStarts + " (" + why + ")"
	}
	switch why := strings.TrimPrefix(comment, "Not Running: "); {
	case state == "H" && j["depend"] != nil && j.text("Hold_Types") == "s":
		return job.WaitsForJob
	case state == "H":
		return strings.TrimSuffix(job.IsHeld+" ("+why+")", " ()")
	case state == "W":
		return "its start time has not come"
	case strings.HasPrefix(why, "Insufficient amount"), strings.HasPrefix(why, "Not enough free nodes"):
		return job.WaitsForRoom + " (" + why + ")"
	case strings.HasPrefix(why, "Job Array Began"):
		return waitsItsTurn
	case why == "":
		return "the scheduler has not looked at it yet"
	default:
		return why
	}
}
