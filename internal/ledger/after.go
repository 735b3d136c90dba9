package ledger

import (
	"path/filepath"
	"slices"

	"berth/internal/atomic"
	"berth/internal/job"
)

// parents are the recorded jobs that this one waits for.
func (r *Record) parents() (all []Target) {
	for _, p := range r.After {
		if parent, err := Load(filepath.Join(filepath.Dir(r.folder), p.Record)); err == nil && parent.Submitted.Before(r.Submitted) {
			all = append(all, Target{parent, p.Index})
		}
	}
	return all
}

// Early lists the arrays that this job waited for, and that by their marks have not ended. volclava does not hold a job back for them.
func (r *Record) Early() []Target {
	if !r.markedAt(doomMark, job.NoIndex).IsZero() {
		return nil
	}
	return slices.DeleteFunc(r.parents(), func(t Target) bool {
		if !t.Marked || t.Array == "" {
			return true
		}
		its := t.Known()
		return !its.Only(t.Index) || its.Final
	})
}

// Doomed reports whether a job that this one waited for is known to have ended without success. It is for a job
// that has been started, so that the others are over.
func (r *Record) Doomed() (doomed bool) {
	path := r.mark(doomMark, job.NoIndex)
	if r.After == nil || atomic.LoadJSON(path, &doomed) == nil {
		return doomed
	}
	doomed = r.doomedBy(func(parent *Record) *Report {
		report := parent.Known()
		for i, s := range report.Parts {
			if end := parent.marks.ended[s.Index]; end != nil && !s.State.Over() {
				report.Parts[i].State = end.State
			}
		}
		return report
	})
	_ = atomic.SaveJSON(path, doomed) // or each element looks for itself
	return doomed
}

func (r *Record) doomedBy(report func(*Record) *Report) bool {
	return slices.ContainsFunc(r.parents(), func(t Target) bool {
		its := report(t.Record)
		return its.Only(t.Index) && slices.ContainsFunc(its.Parts, func(s job.Status) bool { return s.State.Over() && s.State != job.IsSucceeded })
	})
}
