package ledger

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"berth/internal/atomic"
	"berth/internal/job"
)

// Variable gives a job the folder of its record.
const Variable = "BERTH_RECORD"

// An Ending is a job's own word on how it ended.
type Ending struct {
	job.Status
	Time time.Time `json:"time"`
	// Signal is what stopped it, or "". A job that was stopped may yet be requeued, or its scheduler may know better why.
	Signal string `json:"signal,omitempty"`
}

// The kinds of mark. Each is a file, with the index after a dot.
const (
	startMark  = "start"
	endMark    = "end"
	cancelMark = "cancel"
	runMark    = "run"
)

// marks are what has been read of them, by index.
type marks struct {
	started   map[int]bool
	ended     map[int]*Ending
	cancelled map[int]*Ending // of which only the time and the reason count
}

func (r *Record) mark(kind string, index int) string {
	if index == job.NoIndex {
		return r.file(kind)
	}
	return r.file(kind + "." + strconv.Itoa(index))
}

// eachMark reads the folder once, which also has NFS look afresh.
func (r *Record) eachMark(visit func(kind string, index int)) {
	if r.folder == "" {
		return
	}
	entries, _ := os.ReadDir(r.folder) // with no marks, the scheduler's word is all there is
	for _, entry := range entries {
		kind, digits, indexed := strings.Cut(entry.Name(), ".")
		if index, err := strconv.Atoi(digits); err == nil {
			visit(kind, index)
		} else if !indexed {
			visit(kind, job.NoIndex)
		}
	}
}

func (r *Record) readMarks() {
	known := r.marks.ended
	r.marks = marks{map[int]bool{}, map[int]*Ending{}, map[int]*Ending{}}
	r.eachMark(func(kind string, index int) {
		var e Ending
		switch {
		case kind == startMark:
			r.marks.started[index] = true
		case kind == endMark && known[index] != nil && known[index].Signal == "":
			r.marks.ended[index] = known[index]
		case kind == endMark && atomic.LoadJSON(r.mark(kind, index), &e) == nil:
			r.marks.ended[index] = &e
		case kind == cancelMark && atomic.LoadJSON(r.mark(kind, index), &e) == nil:
			r.marks.cancelled[index] = &e
		}
	})
}

func (r *Record) removeMarks() {
	r.eachMark(func(kind string, index int) {
		if kind == startMark || kind == endMark || kind == cancelMark {
			_ = os.Remove(r.mark(kind, index)) // one that stays is not read again
		}
	})
}

// Start marks that a part has begun, or begun again.
func (r *Record) Start(index int) error {
	_ = os.Remove(r.mark(endMark, index)) // only a requeued job has one
	return os.WriteFile(r.mark(startMark, index), nil, 0o600)
}

// End marks how a part has ended.
func (r *Record) End(index int, e Ending) error {
	e.Index, e.Time = index, time.Now()
	return atomic.SaveJSON(r.mark(endMark, index), e)
}

// Cancelled marks that the scheduler has agreed to cancel the job, or one element.
func (r *Record) Cancelled(index int, reason string) {
	if r.folder != "" { // without the mark, the scheduler's word is all there is
		_ = atomic.SaveJSON(r.mark(cancelMark, index), Ending{Status: job.Status{State: job.IsCancelled, Reason: reason}, Time: time.Now()})
	}
}

// AddRun notes the folder of a run that a part has begun, in place of any earlier one.
func (r *Record) AddRun(index int, folder string) error {
	return atomic.SaveJSON(r.mark(runMark, index), folder)
}

// Runs lists the latest run of each part, or of the one with that index.
func (r *Record) Runs(only int) (folders []string) {
	r.eachMark(func(kind string, index int) {
		var folder string
		if kind == runMark && (only == job.NoIndex || only == index) && atomic.LoadJSON(r.mark(kind, index), &folder) == nil && !slices.Contains(folders, folder) {
			folders = append(folders, folder)
		}
	})
	return folders
}

// Path fills in the placeholders of the log or the report. It returns "" if only the running job could, and has
// not yet made the file.
func (r *Record) Path(pattern string, index int) string {
	pattern = strings.NewReplacer(job.JobToken, job.Number(r.ID), job.IndexToken, strconv.Itoa(max(index, 0))).Replace(pattern)
	dir := r.Dir
	if filepath.IsAbs(pattern) {
		dir = ""
	}
	if !strings.Contains(pattern, job.AnyToken) {
		return filepath.Join(dir, pattern)
	}
	literal := strings.NewReplacer(`\`, `\\`, "*", `\*`, "?", `\?`, "[", `\[`)
	found, _ := filepath.Glob(filepath.Join(literal.Replace(dir), strings.ReplaceAll(literal.Replace(pattern), job.AnyToken, "*")))
	return append(found, "")[0]
}
