package ledger

import (
	"context"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"berth/internal/job"
	"berth/internal/sched"
)

// Tracker tells how a ledger's jobs stand. It is for one goroutine.
type Tracker struct {
	Ledger
	Client sched.Client
	// Every is the least time between two questions from all of the user's processes. With 0 each asks as it likes.
	Every time.Duration

	number    int // of the last question that was read
	last, own *answer
}

// Look reports on the jobs as they stood no earlier than since, as far as the polling limit allows. It asks the
// scheduler at most once, and its wait is bounded.
func (t *Tracker) Look(ctx context.Context, records []*Record, since time.Time) []*Report {
	reports := make([]*Report, len(records))
	var open []*Record
	for i, r := range records {
		if reports[i] = r.Known(); reports[i].Final && (reports[i].State == job.IsSucceeded || r.settled() != nil) {
			continue
		}
		reports[i], open = nil, append(open, r)
		// The scheduler may have something to add to the news of a mark.
		for _, marks := range []map[int]*Ending{r.marks.ended, r.marks.cancelled} {
			for _, mark := range marks {
				if mark.Time.After(since) && mark.Time.Before(time.Now()) && (mark.State != job.IsSucceeded || len(r.marks.ended) == len(r.Indexes())) {
					since = mark.Time
				}
			}
		}
	}
	if open == nil {
		return reports
	}
	a := t.obtain(ctx, open, since)
	for i, r := range records {
		if reports[i] == nil {
			reports[i] = t.dropIfDoomed(ctx, t.report(r, a), a)
		}
	}
	return reports
}

// report also settles a job of which the scheduler has said its last.
func (t *Tracker) report(r *Record, a *answer) *Report {
	if r.readMarks(); r.settled() != nil { // in that order, as settling removes the marks
		return r.Known()
	}
	report, said := r.judge(a), a.partsOf(r.ID)
	vanished := strings.HasSuffix(report.Reason, forgotten)
	if vanished && len(r.marks.started) == 0 && r.doomedBy(func(parent *Record) *Report { return t.report(parent, a) }) {
		r.Cancelled(job.NoIndex, job.NeverRan) // by a scheduler that keeps no history
		r.readMarks()
		report = r.judge(a)
	}
	going := slices.ContainsFunc(said, func(s job.Status) bool { return !s.State.Over() })
	// A job that is merely missing is asked about for a day, in case that was the scheduler's slip.
	missing := len(said) == 0 && len(r.marks.ended) < len(report.Parts) && time.Since(r.Submitted) < goneAfter
	if report.Final && a.covers(r) && a.Trouble == "" && !going && !missing {
		r.settle(report.Parts)
	}
	return report
}

// dropIfDoomed cancels a job that waits for one that has failed, which PBS and LSF may leave waiting for ever.
func (t *Tracker) dropIfDoomed(ctx context.Context, report *Report, a *answer) *Report {
	r := report.Record
	if report.State != job.IsPending || r.marks.cancelled[job.NoIndex] != nil || !r.doomedBy(func(parent *Record) *Report { return t.report(parent, a) }) {
		return report
	}
	if t.cancel(ctx, []job.Ref{r.Ref(job.NoIndex)}) != nil {
		return report // the next look tries again
	}
	r.Cancelled(job.NoIndex, job.NeverRan)
	return t.report(r, a)
}

func (t *Tracker) cancel(ctx context.Context, jobs []job.Ref) error {
	ctx, cancel := context.WithTimeout(ctx, sched.StatusLimit)
	defer cancel()
	return t.Client.Cancel(ctx, jobs)
}

// A Target is a job, or one of its elements by the user's index.
type Target struct {
	*Record
	Index int
}

// Parent is the target as a job that another waits for.
func (t Target) Parent() Parent { return Parent{filepath.Base(t.folder), t.Index} }

// Cancel asks the scheduler to end them all.
func (t *Tracker) Cancel(ctx context.Context, targets []Target) error {
	var jobs []job.Ref
	for _, target := range targets {
		jobs = append(jobs, target.Ref(target.Index))
	}
	if err := t.cancel(ctx, jobs); err != nil {
		return err
	}
	for _, target := range targets {
		target.Cancelled(target.Index, "")
	}
	return nil
}

// Follow calls see with each look at the jobs, until that returns false or ctx ends. The marks are read often. The
// scheduler is asked less and less, down to twice a minute.
func (t *Tracker) Follow(ctx context.Context, records []*Record, see func([]*Report) bool) {
	for began := time.Now(); ctx.Err() == nil; {
		waited := time.Since(began)
		since := time.Now().Add(-min(max(waited/10, t.Every), max(30*time.Second, t.Every)))
		if since.Before(began) {
			since = began
		}
		if !see(t.Look(ctx, records, since)) {
			return
		}
		sleep(ctx, min(100*time.Millisecond+waited/100, 2*time.Second))
	}
}
