package proc

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"berth/internal/environ"
)

// The exit codes that shells give for a program that cannot be started.
const (
	exitCannotRun = 126
	exitNotFound  = 127
)

// FailureCode is the exit code for a program that could not be started.
func FailureCode(err error) int {
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, exec.ErrNotFound) {
		return exitNotFound
	}
	return exitCannotRun
}

// Exec replaces this process with a command, as execvp does. It returns only an error.
func Exec(argv, env []string) error {
	path := argv[0]
	if !strings.Contains(path, "/") {
		var err error
		if path, err = exec.LookPath(path); err != nil && !errors.Is(err, exec.ErrDot) {
			return errors.Unwrap(err)
		}
	}
	err := syscall.Exec(path, argv, env)
	if errors.Is(err, syscall.ENOEXEC) { // a script with no #!
		return syscall.Exec("/bin/sh", append([]string{"/bin/sh", path}, argv[1:]...), env)
	}
	return err
}

// Output runs a helper program for up to limit, and returns what it prints. An error quotes its
// complaint. Where there is a [Supervisor], call it through [Supervisor.Aside].
func Output(ctx context.Context, limit time.Duration, env []string, stdin, path string, args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	cmd := exec.CommandContext(ctx, path, args...)
	cmd.Env, cmd.Stdin, cmd.WaitDelay = env, strings.NewReader(stdin), time.Second
	out, err := cmd.Output()
	name := filepath.Base(path)
	if errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return "", fmt.Errorf("%s did not answer within %s", name, limit)
	}
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		if len(exit.Stderr) == 0 {
			exit.Stderr = out
		}
		return "", fmt.Errorf("%s failed (%w): %s", name, exit, bytes.TrimSpace(exit.Stderr))
	}
	return string(out), err
}

// Giver returns the process that put entry, a NAME=VALUE, in this one's environment: the nearest
// ancestor that does not have it, or whose environment is another user's.
func Giver(entry string) int {
	pid := os.Getppid()
	for {
		env, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/environ")
		s, err := readStat(pid)
		if err != nil || s.parent == 0 || !slices.Contains(strings.Split(string(env), "\x00"), entry) {
			return pid
		}
		pid = s.parent
	}
}

// Which finds a program on env's PATH, or returns "".
func Which(env environ.Env, name string) string {
	for _, dir := range filepath.SplitList(env.Get("PATH")) {
		if path, err := exec.LookPath(filepath.Join(dir, name)); err == nil && filepath.IsAbs(path) {
			return path
		}
	}
	return ""
}
