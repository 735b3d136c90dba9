package stage

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
)

// restore brings back what the process's earlier attempts have returned. One of a group also gets the others' files, as
// its first rank may be the only one to save a checkpoint.
func (f *Folder) restore(t *transfer) error {
	if f.Key.Attempt == 1 || f.Out == nil {
		return nil
	}
	s := f.scratch
	list, err := s.receipts.of(f.Key.Task, f.Retried)
	if err != nil {
		return err
	}
	if list, err = s.bringBack(t, list, f.Path); err != nil {
		return err
	}
	for i := range list {
		list[i].Key = f.Key
		f.Homes[list[i].Name] = list[i]
	}
	// An earlier attempt that is still alive somewhere learns from these that the files are not its own any more.
	if err := s.receipts.add(list); err != nil || !s.Together {
		return err
	}
	if err := s.returned(); err != nil {
		return err
	}
	return walk(s.returnedDir(), func(e entry) error {
		from, to := filepath.Join(s.returnedDir(), e.name), filepath.Join(f.Path, e.name)
		switch {
		case e.IsDir() && !makeFolders(f.Path, e.name):
			return fs.SkipDir
		case e.IsDir() || exists(to):
			return nil
		case e.Size() <= mostCopied:
			return t.copyEntry(from, to, e, false)
		}
		return cmp.Or(os.Chmod(from, e.Mode()&^0o222), os.Link(from, to))
	})
}

// mostCopied is the size past which the ranks of a node share another's file, read-only.
const mostCopied = 64 << 20

func (s *Scratch) returnedDir() string { return filepath.Join(s.root, "returned") }

func (s *Scratch) fetchReturned(ctx context.Context) error {
	return s.watch(ctx, "copying in what the group saved", func(t *transfer) error {
		list, err := s.receipts.all()
		if err = cmp.Or(err, os.Mkdir(s.returnedDir(), 0o777)); err != nil {
			return err
		}
		slices.SortFunc(list, func(a, b receipt) int { return cmp.Or(cmp.Compare(a.Name, b.Name), a.Task-b.Task) })
		_, err = s.bringBack(t, slices.CompactFunc(list, func(a, b receipt) bool { return a.Name == b.Name }), s.returnedDir())
		return err
	})
}

// bringBack copies the files that are still their tasks' into a folder, and returns their receipts as they now stand.
// A file that the user has changed or moved back counts.
func (s *Scratch) bringBack(t *transfer, list []receipt, into string) (brought []receipt, err error) {
	var files []func() error
	for _, r := range list {
		from, to := s.from(r.Path), filepath.Join(into, r.Name)
		info, err := os.Lstat(from)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return nil, err
		}
		if stampOf(info) != r.stamp {
			maker, err := s.receipts.maker(stampOf(info))
			if err != nil {
				return nil, err
			}
			if maker.Task != r.Task && (maker.Task != 0 || changedAt(info).Before(s.began)) {
				continue
			}
		}
		if info.IsDir() || !makeFolders(into, filepath.Dir(r.Name)) {
			continue
		}
		Remove(to) // an input, which the process had changed
		r.stamp = stampOf(info)
		brought = append(brought, r)
		t.total.Add(info.Size())
		files = append(files, func() error { return t.copyEntry(from, to, info, false) })
	}
	return brought, each(files, func(bring func() error) error { return bring() })
}

// copyEntry is copyFile for what may be a link.
func (t *transfer) copyEntry(from, to string, info fs.FileInfo, durable bool) error {
	if !isLink(info) {
		return t.copyFile(from, to, info, durable)
	}
	target, err := os.Readlink(from)
	if err != nil {
		return err
	}
	return os.Symlink(target, to)
}
