// Package site loads clusters' profiles. A profile is data: no Go code names a site.
package site

import (
	"cmp"
	"embed"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"berth/internal/diag"
	"berth/internal/tomlfile"
	"berth/internal/topo"
)

// Profile is what berth knows of a cluster.
type Profile struct {
	Name    string        `toml:"name"`
	Sources []Source      `toml:"source"`
	Nodes   []topo.Layout `toml:"node"`
}

// Source is where a profile's facts were read.
type Source struct {
	URL  string `toml:"url"`
	Date string `toml:"date"` // of the version that was read
}

//go:embed profiles/*.toml
var shipped embed.FS

const suffix = ".toml"

// Names lists the profiles that come with berth.
func Names() []string {
	names, _ := fs.Glob(shipped, "profiles/*") // the pattern is sound
	for i, name := range names {
		names[i] = strings.TrimSuffix(path.Base(name), suffix)
	}
	return names
}

// Load reads the shipped profile of that name or, if there is none, that file.
func Load(nameOrFile string) (*Profile, error) {
	var file io.ReadCloser
	var err error
	if name := strings.ToLower(nameOrFile); slices.Contains(Names(), name) {
		file, err = shipped.Open("profiles/" + name + suffix)
	} else if file, err = os.Open(nameOrFile); err != nil && !strings.ContainsAny(nameOrFile, "/.") {
		return nil, diag.Errorf("unknown site %q", nameOrFile).Hint("name one of %s, or a profile's file", strings.Join(Names(), ", "))
	}
	if err != nil {
		return nil, fmt.Errorf("cannot read the profile %s: %w", nameOrFile, diag.Cause(err))
	}
	defer file.Close()
	return Read(nameOrFile, file)
}

// Read reads and checks the profile that messages will call name.
func Read(name string, in io.Reader) (*Profile, error) {
	p := &Profile{}
	if err := tomlfile.Decode(name, in, p); err != nil {
		return nil, diag.Errorf("%w", err).Hint("docs/sites.md describes a profile")
	}
	p.Name = cmp.Or(p.Name, strings.TrimSuffix(filepath.Base(name), suffix))
	for i, node := range p.Nodes {
		if _, err := node.Machine(); err != nil {
			return nil, fmt.Errorf("%s: [[node]] %d: %w", name, i+1, err)
		}
	}
	return p, nil
}

// GPUNode returns the first kind of node that has GPUs, or else the first. There must be one.
func (p *Profile) GPUNode() (*topo.Machine, error) {
	for _, node := range p.Nodes {
		if m, err := node.Machine(); err != nil || len(m.GPUs) > 0 {
			return m, err
		}
	}
	return p.Nodes[0].Machine()
}
