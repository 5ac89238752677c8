VERSION ?= 0.0.0-dev
LDFLAGS := -s -w -X main.stamped=$(VERSION)
GOBUILD := CGO_ENABLED=0 go build -trimpath -ldflags '$(LDFLAGS)'
TAGS    := e2e,bench,chaos

# Only the lab's own program runs as root; it is compiled as you.
AS_ROOT := $(if $(filter 0,$(shell id -u)),,sudo -E)
# The scenarios mostly wait for Nomad, so more run at once than there are cores.
LABS    ?= 8
RUN     ?= .
SEEDS   ?= 1,2,3
FOR     ?= 10m
NOMADS  ?= 1.6.3 1.9.7 1.11.3
LAB     := go test -count=1 -exec '$(AS_ROOT)'

.PHONY: help build test lint unit e2e demo bench chaos compat lab proto clean

help: ## list the targets
	@awk -F ':.*## ' '/^[a-z0-9-]+:.*## / { printf "  %-10s%s\n", $$1, $$2 }' $(MAKEFILE_LIST)

build: ## write bin/nomad-vip
	$(GOBUILD) -o bin/nomad-vip ./cmd/nomad-vip

test: lint unit e2e ## lint, unit tests and the end-to-end scenarios (root)

lint: ## go build, go vet and golangci-lint
	@scripts/tools.sh lint
	go build ./...
	go vet -tags $(TAGS) ./...
	.tools/bin/golangci-lint run --build-tags $(TAGS) ./...

unit: ## the tests that need no root, with the race detector
	@scripts/tools.sh apt /usr/bin/gcc:gcc /usr/include/stdlib.h:libc6-dev
	go test -race ./...

e2e: lab ## the scenarios on real agents; RUN=regexp picks some (root)
	$(LAB) -tags e2e -timeout 40m -parallel $(LABS) -run '$(RUN)' ./e2e ./internal/keepalived

demo: lab ## fail a VIP over among three hosts and print the timeline (root)
	@go build -o bin/demo ./e2e/demo
	@$(AS_ROOT) bin/demo

bench: lab ## speed and size beside the baselines; RUN=regexp picks some (root)
	$(LAB) -tags bench -timeout 60m -parallel 1 -v -run '$(RUN)' ./e2e/bench

chaos: lab ## random faults; SEEDS=1,2,3 gives a lab each, FOR=10m how long (root)
	$(LAB) -tags chaos -timeout 0 -parallel $(LABS) -v ./e2e/chaos -seeds '$(SEEDS)' -for '$(FOR)'

compat: lab ## the core scenarios on each Nomad in NOMADS (root)
	@failed=; for version in $(NOMADS); do \
		scripts/tools.sh nomad $$version && echo "Nomad $$version" && \
		NOMAD_VIP_LAB_NOMAD=$(CURDIR)/.tools/nomad-$$version/bin/nomad \
		$(LAB) -tags e2e -timeout 40m -parallel $(LABS) -run '^TestCore' ./e2e || failed="$$failed $$version"; \
	done; [ -z "$$failed" ] || { echo "Failed on Nomad$$failed"; exit 1; }

lab: build
	@echo "The lab needs root to make network, mount and PID namespaces. No packet leaves them."
	@scripts/tools.sh lab

proto: ## regenerate the plugin's wire code
	@scripts/tools.sh apt /usr/bin/protoc:protobuf-compiler
	GOBIN=$(CURDIR)/.tools/bin go install google.golang.org/protobuf/cmd/protoc-gen-go@v1.36.12
	GOBIN=$(CURDIR)/.tools/bin go install google.golang.org/grpc/cmd/protoc-gen-go-grpc@v1.6.2
	cd plugin/internal/wire && PATH="$(CURDIR)/.tools/bin:$$PATH" \
		protoc --go_out=paths=source_relative:. --go-grpc_out=paths=source_relative:. *.proto

clean: ## remove what was built and fetched
	rm -rf bin dist .tools
