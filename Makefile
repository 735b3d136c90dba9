GO ?= go
FUZZTIME ?= 50000x
FAULTS ?= 220
SEED ?= 1

.PHONY: build test conformance test-cluster test-frameworks chaos lint bench fuzz docs clean

build: ## the static binary, bin/berth
	CGO_ENABLED=0 $(GO) build -trimpath -ldflags='-s -w' -o bin/berth ./cmd/berth

test: ## as any user, with no scheduler and no GPU; GOFLAGS=-race adds the race detector
	$(GO) test ./testbed/conformance ./... # the first mostly waits, and so had best not come last

conformance: ## bin/conformance, which holds a real cluster to the suite; see docs/testing.md
	CGO_ENABLED=0 $(GO) test -c -trimpath -o bin/conformance ./testbed/conformance

test-cluster: build conformance ## as root on Debian 12: installs Slurm, Open MPI and frameworks, and tests on real clusters
	testbed/install
	testbed/install-frameworks common apptainer numpy
	$(GO) test -tags cluster -count=1 -parallel 5 -timeout 12m -skip Frameworks ./testbed
	$(GO) test -tags cluster -count=1 -parallel 2 -run TestFrameworks ./testbed

test-frameworks: build conformance ## as test-cluster, for Ray, JAX, TensorFlow, a Dask of 2022 and other MPIs
	testbed/install
	testbed/install-frameworks others dask-2022 mpich openmpi5
	$(GO) test -tags cluster -count=1 -parallel 1 -run TestSlowFrameworks ./testbed -slow

chaos: build conformance ## as root on Debian 12: FAULTS faults, chosen by SEED, against runs on real clusters
	testbed/install
	$(GO) test -tags cluster -count=1 -timeout 0 -run 'TestChaos$$' -v ./testbed -chaos-faults $(FAULTS) -chaos-seed $(SEED)

lint: ## needs golangci-lint, shellcheck, ruff, mypy, biome and tsc
	golangci-lint run
	$(GO) vet -tags cluster ./...
	git grep -lE '^#!/(usr/)?bin/(env )?(ba)?sh' -- ':!*/testdata/*' ':!*.md' ':!*.txt' ':!*.go' | xargs shellcheck
	ruff check --no-cache && ruff format --no-cache --check
	git ls-files '*.py' | xargs mypy --cache-dir=/dev/null --disallow-untyped-defs --ignore-missing-imports --no-site-packages
	cd internal/report/page && biome ci --error-on-warnings && tsc

bench: build ## beside xargs, GNU parallel and, as root, srun on a test cluster
	$(GO) run ./bench

fuzz: ## each parser for FUZZTIME, a count or a duration
	@git grep -oE '^func Fuzz\w+' -- '*_test.go' | while IFS=': ' read -r file _ name; do \
		$(GO) test -run '^$$' -fuzz "^$$name\$$" -fuzztime $(FUZZTIME) -fuzzminimizetime 100x "./$$(dirname "$$file")" || exit; \
	done

docs: ## the reference of rules and the worked conversions, from what berth prints
	$(GO) test ./cmd/berth -run TheDocs -update

clean:
	rm -rf bin
