GO ?= go
FUZZTIME ?= 50000x

.PHONY: build test conformance test-cluster lint bench fuzz docs clean

build: ## the static binary, bin/berth
	CGO_ENABLED=0 $(GO) build -trimpath -ldflags='-s -w' -o bin/berth ./cmd/berth

test: ## as any user, with no scheduler and no GPU; GOFLAGS=-race adds the race detector
	$(GO) test ./...

conformance: ## bin/conformance, which holds a real cluster to the suite; see docs/testing.md
	CGO_ENABLED=0 $(GO) test -c -trimpath -o bin/conformance ./testbed/conformance

test-cluster: build conformance ## as root on Debian 12: installs Slurm and Open MPI, and tests on real clusters
	testbed/install
	$(GO) test -tags cluster -count=1 -parallel 5 -timeout 12m ./testbed

lint: ## needs golangci-lint and shellcheck
	golangci-lint run
	$(GO) vet -tags cluster ./...
	git grep -lE '^#!/(usr/)?bin/(env )?(ba)?sh' -- ':!*/testdata/*' ':!*.md' ':!*.txt' ':!*.go' | xargs shellcheck

bench: build ## beside xargs, GNU parallel and, as root, srun on a test cluster
	$(GO) run ./bench

fuzz: ## each parser for FUZZTIME, a count or a duration
	@git grep -oE '^func Fuzz\w+' -- '*_test.go' | while IFS=': ' read -r file _ name; do \
		$(GO) test -run '^$$' -fuzz "^$$name\$$" -fuzztime $(FUZZTIME) "./$$(dirname "$$file")" || exit; \
	done

docs: ## the reference of rules, from what berth check says of their examples
	$(GO) test ./cmd/berth -run ReferenceOfRules -update

clean:
	rm -rf bin
