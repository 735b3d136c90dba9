package site_test

import (
	"strings"
	"testing"

	"berth/internal/site"
)

func TestShippedProfilesHaveASourceAndANode(t *testing.T) {
	for _, name := range site.Names() {
		p, err := site.Load(strings.ToUpper(name))
		if err != nil {
			t.Fatal(err)
		}
		if m, err := p.GPUNode(); err != nil || len(m.GPUs) == 0 || len(p.Sources) == 0 || p.Sources[0].Date == "" {
			t.Errorf("%s: %+v, %v", name, p, err)
		}
	}
}

func TestBadProfiles(t *testing.T) {
	for text, want := range map[string]string{
		"name = 'x'\n[[node]]\ncors = 4":                                      "x.toml:3: unknown setting node.cors",
		"[[node]]\ncores = 'four'":                                            "x.toml:2:9:",
		"[[node]]\ncores = 4\n[[node]]":                                       "[[node]] 2: cores times threads_per_core",
		"[[node]]\ncores = 4000000000":                                        "from 1 to 8192",
		"[[node]]\ncores = 4\nnuma_nodes = 3":                                 "must divide its 4 cores",
		"[[node]]\ncores = 4\nreserved = '4'":                                 "reserved: the node has no CPU 4",
		"[[node]]\nboard = 'other'":                                           `no board "other"`,
		"[[node]]\ncores = 4\ngpus = [{cores = '0'}]":                         "gpu_vendor must be",
		"[[node]]\ncores = 4\ngpu_vendor = 'AMD'\ngpus = [{pci = '0:0:0.0'}]": "GPU 0: it needs a list of cores",
	} {
		if _, err := site.Read("x.toml", strings.NewReader(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}

func FuzzProfile(f *testing.F) {
	f.Add("[[node]]\ncores = 4\nthreads_per_core = 2\nnuma_nodes = 2\nreserved = '0'\ngpu_vendor = 'AMD'\ngpus = [{cores = '0-1'}]")
	f.Add("[[node]]\nboard = 'HPE CRAY EX235A'")
	f.Fuzz(func(t *testing.T, text string) {
		if p, err := site.Read("x.toml", strings.NewReader(text)); err == nil && len(p.Nodes) > 0 {
			if m, err := p.GPUNode(); err != nil || !m.Adopt(p.Nodes) {
				t.Errorf("a node that was accepted does not fit its own profile: %v", err)
			}
		}
	})
}
