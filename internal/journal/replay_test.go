package journal

import (
	"bytes"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"os"
	"reflect"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

var anyEvent = rapid.Custom(func(t *rapid.T) Event {
	e := Event{
		Kind: rapid.SampledFrom([]Kind{Define, Finish, Start, Drop, Input, Join, Lose, End, "later"}).Draw(t, "kind"),
		Task: rapid.IntRange(1, 3).Draw(t, "task"),
	}
	text := rapid.OneOf(rapid.StringN(0, 8, -1), rapid.Just(`","crc":"00000000"}`+"\n")).Draw(t, "text")
	switch e.Kind {
	case Define:
		e.Command = text
	case Input:
		e.Path, e.Digest = string(rapid.SliceOfN(rapid.Byte(), 0, 4).Draw(t, "path")), text
	case Start, Finish:
		e.Attempt, e.Tail = rapid.IntRange(1, 3).Draw(t, "attempt"), text
		e.State = rapid.SampledFrom([]TaskState{Succeeded, Failed, Unfinished}).Draw(t, "state")
	}
	return e
})

// Every cut of each journal is replayed from memory, and one is also resumed on disk.
func TestAJournalCutAtAnyByteGivesTheStateOfItsWholeRecords(t *testing.T) {
	newDir := t.TempDir
	rapid.Check(t, func(t *rapid.T) {
		must := func(err error) {
			t.Helper()
			if err != nil {
				t.Fatal(err)
			}
		}
		write := func(f Folder, epoch int, state *State, events []Event) {
			w, err := f.Create(epoch, state, "/data")
			must(err)
			for _, e := range events {
				w.Append(e)
			}
			must(w.Close())
		}
		f, events := Folder(newDir()), rapid.SliceOfN(anyEvent, 1, 10).Draw(t, "events")
		write(f, 1, &State{}, events)
		data, err := os.ReadFile(f.segment(1))
		must(err)

		events = append([]Event{{Kind: Begin, Epoch: 1, Dir: "/data"}}, events...)
		resumeAt := rapid.IntRange(0, len(data)).Draw(t, "cut")
		var want State
		for cut := range len(data) + 1 {
			if cut > 0 && data[cut-1] == '\n' {
				must(want.Apply(&events[0]))
				events = events[1:]
			}
			var r Reader
			must(r.readSegment("segment", bytes.NewReader(data[:cut])))
			if !reflect.DeepEqual(r.State, want) {
				t.Fatalf("%q gives %+v, want %+v", data[:cut], r.State, want)
			}
			if cut != resumeAt {
				continue
			}
			must(os.Truncate(f.segment(1), int64(cut)))
			write(f, 2, &r.State, rapid.SliceOfN(anyEvent, 0, 4).Draw(t, "events after the resume"))
			replayed, err := f.Load()
			must(err)
			if !reflect.DeepEqual(*replayed, r.State) {
				t.Fatalf("a resume after %q gives %+v, want %+v", data[:cut], *replayed, r.State)
			}
		}
	})
}

// A line that starts with { is given its checksum, or the fuzzer would never get past it.
func FuzzSegment(f *testing.F) {
	f.Add(`{"event":"begin","version":1`+"\n"+`{"event":"task","task":2,"command":"a"`+"\n"+`{"event":"start","task":2,"attempt":1`, 70)
	f.Add(`{"event":"task","task":1`+"\nx\n"+`{"event":"finish","task":1,"state":"succeeded"`, 50)
	f.Add(`{"event":"later","task":[]`+"\n"+`{"event":"input","path":"\udbff\udfe9"`+"\n\x00\x00", 3)
	f.Fuzz(func(t *testing.T, text string, pause int) {
		var data []byte
		for line := range strings.SplitSeq(text, "\n") {
			if data = append(data, line...); strings.HasPrefix(line, "{") {
				data = fmt.Appendf(data, sumFormat, crc32.ChecksumIEEE([]byte(line)))
			} else {
				data = append(data, '\n')
			}
		}
		var whole, follower Reader
		var rewritten bytes.Buffer
		whole.Each = func(e *Event) {
			if err := appendRecord(&rewritten, json.NewEncoder(&rewritten), *e); err != nil {
				t.Fatalf("%+v was read, and cannot be written: %v", e, err)
			}
		}
		want := whole.readSegment("segment", bytes.NewReader(data))
		got := follower.readSegment("segment", bytes.NewReader(data[:uint(pause)%uint(len(data))]))
		if got == nil {
			got = follower.readSegment("segment", bytes.NewReader(data[follower.offset:]))
		}
		if fmt.Sprint(got) != fmt.Sprint(want) || !reflect.DeepEqual(follower.State, whole.State) {
			t.Fatalf("in two parts it gives %+v, %v; whole, %+v, %v", follower.State, got, whole.State, want)
		}
		var again Reader
		if err := again.readSegment("segment", &rewritten); err != nil || !reflect.DeepEqual(again.State, whole.State) {
			t.Fatalf("written again it gives %+v, %v; want %+v", again.State, err, whole.State)
		}
	})
}
