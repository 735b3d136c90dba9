// Package atomic changes a user's file so that a crash or a full disk leaves it whole, old or new.
package atomic

import (
	"cmp"
	"errors"
	"os"
	"path/filepath"
	"syscall"

	"golang.org/x/sys/unix"
)

// Replace gives an existing file new content. It follows links, and keeps the file's mode and, where that is
// allowed, its owner.
func Replace(path string, data []byte) error {
	path, err := filepath.EvalSymlinks(path)
	if err != nil {
		return err
	}
	info, err := os.Stat(path)
	if err = cmp.Or(err, unix.Access(path, unix.W_OK)); err != nil {
		return err
	}
	if !info.Mode().IsRegular() {
		return errors.New("it is not a plain file")
	}
	temp, err := os.CreateTemp(filepath.Dir(path), ".berth-*")
	if err != nil {
		return err
	}
	defer func() { _ = os.Remove(temp.Name()) }() // it is gone if all went well
	owner := info.Sys().(*syscall.Stat_t)
	_ = temp.Chown(int(owner.Uid), int(owner.Gid))
	_, err = temp.Write(data)
	if err = cmp.Or(err, temp.Chmod(info.Mode()), temp.Sync(), temp.Close()); err != nil {
		return err
	}
	if err := os.Rename(temp.Name(), path); err != nil {
		return err
	}
	dir, err := os.Open(filepath.Dir(path))
	if err == nil {
		_ = dir.Sync() // some file systems cannot, and the file is whole either way
		_ = dir.Close()
	}
	return nil
}
