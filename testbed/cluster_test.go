//go:build cluster

// Package testbed tests berth on real Slurm. Each script has a three-node cluster of its own, whose
// GPUs are device files with no driver. It starts in the home folder of an ordinary user there.
//
// sbatch and Slurm's other commands reach that cluster; "login COMMAND" runs a command as the user,
// and "admin HOST COMMAND" as root.
package testbed

import (
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"berth/internal/transcript"
)

func TestSlurm(t *testing.T)             { runScripts(t, "testdata/slurm", "--ssh") }
func TestRequests(t *testing.T)          { runScripts(t, "testdata/requests") }
func TestRequestsInCgroups(t *testing.T) { runScripts(t, "testdata/requests", "--confine") }

func TestAccounting(t *testing.T) { runScripts(t, "testdata/accounting", "--accounting") }

// The frameworks are where install-frameworks has put them.
func TestFrameworks(t *testing.T) { runScripts(t, "testdata/frameworks", "--ssh", "--confine") }

var slow = flag.Bool("slow", false, "also test the frameworks that CI leaves out")

func TestSlowFrameworks(t *testing.T) {
	if !*slow {
		t.Skip("make test-frameworks runs these")
	}
	runScripts(t, "testdata/slow-frameworks", "--confine")
}

// starting is held while a cluster starts, since the first installs packages.
var starting sync.Mutex

func runScripts(t *testing.T, dir string, options ...string) {
	t.Parallel()
	tool, err := filepath.Abs("slurm-cluster")
	if err != nil {
		t.Fatal(err)
	}
	params := transcript.Params(dir, func(env *testscript.Env) error {
		root := filepath.Join(env.WorkDir, ".cluster")
		conf := filepath.Join(root, "slurm.conf")
		sh := func(script string, args ...string) error {
			cmd := exec.Command("sh", append([]string{"-ec", script, tool}, args...)...)
			cmd.Env = append(os.Environ(), "SLURM_CONF="+conf, "ROOT="+root, "WORK="+env.WorkDir)
			if out, err := cmd.CombinedOutput(); err != nil {
				return fmt.Errorf("%s: %w\n%s", script, err, out)
			}
			return nil
		}
		env.Defer(func() {
			if err := sh(`"$0" down`); err != nil {
				t.Error(err)
			}
		})
		env.Cd = filepath.Join(root, "home")
		env.Setenv("SLURM_CONF", conf)
		env.Setenv("ENVS", "/var/tmp/berth-frameworks")
		env.Setenv("PATH", filepath.Join(root, "bin")+":"+env.Getenv("PATH"))

		machines, err := transcript.Machines(filepath.Join(env.WorkDir, "machines"), "/home/user/machines")
		if err != nil {
			return err
		}
		env.Vars = append(env.Vars, machines...)

		starting.Lock()
		defer starting.Unlock()
		return sh(`"$0" up "$@"
			cp ../bin/berth ../bin/conformance "$ROOT/home/bin"
			cp -r ../examples "$WORK"/* "$ROOT/home"
			chown -R --reference="$ROOT/home" "$ROOT/home"
			cd "$ROOT/bin"
			printf '#!/bin/sh\nexec "%s" run "$@"\n' "$0" >login
			printf '#!/bin/sh\nexec "%s" admin "$@"\n' "$0" >admin
			chmod +x login admin`, options...)
	})
	params.Cmds["headers"], params.Cmds["agree"] = headers, agree
	testscript.Run(t, params)
}
