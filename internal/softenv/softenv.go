// Package softenv sets up a job's software. It writes bash, as modules and conda work by changing a shell.
package softenv

import (
	"slices"

	"berth/internal/shell"
)

// SetUp is the software that a job asks for.
type SetUp struct {
	ModulePaths []string // searched only if there are modules
	Modules     []string
	Conda       string // a name or a path
	// CondaProgram is conda, mamba or micromamba as the submitter has it, or "" to look on the job's PATH.
	CondaProgram string
}

// A batch shell has read no profile, so it may lack the module function.
const findModule = `type module >/dev/null 2>&1 || for init in "$LMOD_PKG/init/bash" "$MODULESHOME/init/bash" /etc/profile.d/*{lmod,modules}.sh; do
	[ -r "$init" ] && . "$init" && break
done`

const findConda = `conda=$(type -P conda || type -P mamba || type -P micromamba)`

// Lines returns the commands. If a step fails they call fail, a shell function, with what it was.
func (s SetUp) Lines() (lines []string) {
	step := func(argv ...string) {
		lines = append(lines, shell.Join(argv)+" || fail "+shell.Quote(shell.Join(argv)))
	}
	if s.Modules != nil {
		lines = append(lines, findModule)
		for _, path := range s.ModulePaths {
			step("module", "use", path)
		}
	}
	for _, module := range s.Modules {
		step("module", "load", module)
	}
	if s.Conda == "" {
		return lines
	}
	find := findConda
	if s.CondaProgram != "" && s.Modules == nil { // a module may bring its own
		find = "conda=" + shell.Quote(s.CondaProgram)
	} else if s.CondaProgram != "" {
		find = "conda=$(type -P conda) || conda=" + shell.Quote(s.CondaProgram)
	}
	lines = slices.Concat(lines, []string{
		find + "; export conda", // with the functions, for a script that activates another
		`set -a; case ${conda##*/} in`,
		`*mamba) eval "$("$conda" shell hook --shell bash)"; conda() { "${conda##*/}" "$@"; } ;;`,
		`?*) eval "$("$conda" shell.bash hook)" ;;`,
		`esac; set +a`,
	})
	step("conda", "activate", s.Conda)
	return lines
}
