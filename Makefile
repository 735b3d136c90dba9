GO ?= go
export CGO_ENABLED ?= 0

.PHONY: build test test-race test-cluster lint bench fuzz clean

build: ## the static binary, bin/berth
	$(GO) build -trimpath -ldflags='-s -w' -o bin/berth ./cmd/berth
