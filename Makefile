override VERSION := $(or $(shell scripts/version.sh '$(VERSION)'),$(error no version to stamp))
LDFLAGS := -s -w -X main.stamped=$(VERSION)
GOBUILD := CGO_ENABLED=0 go build -trimpath -ldflags '$(LDFLAGS)'
TAGS    := e2e,bench,chaos,vm
ARCHES  ?= amd64 arm64

# Only the lab's own program runs as root; it is compiled as you.
AS_ROOT := $(if $(filter 0,$(shell id -u)),,sudo -E)
# The most labs that a package runs at once. A scenario also waits until the machine has room.
LABS    ?= 10
RUN     ?= .
SEEDS   ?= 1,2,3
FOR     ?= 10m
NOMADS  ?= 1.6.3 1.9.7 1.11.2 1.11.3
LAB     := go test -count=1 -exec '$(AS_ROOT)'

# The linter and the lab's agents spend less time collecting garbage. nomad-vip sets its own rate.
test lint e2e chaos compat: export GOGC := 400

.PHONY: help build install dist test lint unit alerts e2e demo bench chaos compat vm lab origins releases man proto clean

help: ## list the targets
	@awk -F ':.*## ' '/^[a-z0-9-]+:.*## / { printf "  %-10s%s\n", $$1, $$2 }' $(MAKEFILE_LIST)

build: ## write bin/nomad-vip
	$(GOBUILD) -o bin/nomad-vip ./cmd/nomad-vip

# After `make build`, `sudo make install` needs no Go on root's PATH.
bin/nomad-vip: go.mod $(shell find cmd internal plugin watcher -name '*.go')
	$(GOBUILD) -o $@ ./cmd/nomad-vip

install: bin/nomad-vip ## install the binary and the plugin's links; takes PREFIX, PLUGIN_DIR and DESTDIR
	@packaging/install.sh $<

dist: ## write zips, debs, rpms and SHA256SUMS to dist/; takes VERSION and ARCHES
	@scripts/tools.sh nfpm
	@scripts/tools.sh apt /usr/bin/zip:zip
	rm -rf dist && mkdir dist
	for arch in $(ARCHES); do \
		GOOS=linux GOARCH=$$arch $(GOBUILD) -o bin/linux_$$arch/nomad-vip ./cmd/nomad-vip && \
		scripts/dist.sh bin/linux_$$arch/nomad-vip $(VERSION) $$arch || exit; \
	done
	cd dist && sha256sum nomad-vip_* | tee SHA256SUMS

test: lint unit alerts e2e ## lint, unit tests, the alert rules and the end-to-end scenarios (root)

# A shared cache would replay the findings of another checkout, whose paths no exclusion matches.
lint: export GOLANGCI_LINT_CACHE := $(CURDIR)/bin/lint-cache
lint: ## go build, go vet and golangci-lint
	@scripts/tools.sh lint
	go build ./...
	go vet -tags $(TAGS) ./...
	.tools/bin/golangci-lint run --build-tags $(TAGS) ./...

unit: ## the tests that need no root, with the race detector
	@scripts/tools.sh apt /usr/bin/gcc:gcc /usr/include/stdlib.h:libc6-dev
	go test -race ./...

alerts: ## test the Prometheus examples
	@scripts/tools.sh prometheus
	.tools/bin/promtool check config examples/prometheus/prometheus.yml
	.tools/bin/promtool test rules examples/prometheus/alerts_test.yml

# Two Go packages run at a time. With more, the others starve the databases, whose leases and hooks have time limits.
# The debs and rpms are built only if RUN picks a scenario that installs them.
picked = $(shell grep -ohP '^func \KTestPackage\w+' e2e/$(1)_test.go | grep -E -e '$(RUN)')
e2e: lab $(if $(call picked,upgrade),releases origins) $(if $(call picked,package),origins) ## the scenarios on real agents; RUN=regexp picks some (root)
	@scripts/tools.sh prometheus
	@scripts/tools.sh apt /usr/bin/systemd-analyze:systemd /usr/bin/unzip:unzip
	$(LAB) -tags e2e -timeout 60m -p 2 -parallel $(LABS) -run '$(RUN)' ./e2e/... ./internal/keepalived ./internal/steering/setup ./internal/vip/kernel

demo: lab ## a drain, a crash and an update on three hosts, with what a client sees (root)
	@go build -o bin/demo ./e2e/demo
	@$(AS_ROOT) bin/demo

bench: lab ## speed and size beside the baselines; RUN=regexp picks some (root)
	@scripts/tools.sh bench
	$(LAB) -tags bench -timeout 150m -parallel 1 -v -run '$(RUN)' ./e2e/bench

chaos: lab ## random faults; SEEDS=1,2,3 gives a lab each, FOR=10m how long; takes RUN (root)
	$(LAB) -tags chaos -timeout 0 -parallel $(LABS) -v -run '$(RUN)' ./e2e/chaos -seeds '$(SEEDS)' -for '$(FOR)'
	$(LAB) -tags chaos -timeout 0 -parallel $(LABS) -v -run '$(RUN)' ./e2e/primary -seeds '$(SEEDS)' -for '$(FOR)'

compat: lab ## the core scenarios on each Nomad in NOMADS (root)
	@failed=; for version in $(NOMADS); do \
		scripts/tools.sh nomad $$version && echo "Nomad $$version" && \
		NOMAD_VIP_LAB_NOMAD=$(CURDIR)/.tools/nomad-$$version/bin/nomad \
		$(LAB) -tags e2e -timeout 40m -parallel $(LABS) -run '^TestCore' ./e2e || failed="$$failed $$version"; \
	done; [ -z "$$failed" ] || { echo "Failed on Nomad$$failed"; exit 1; }

vm: ## the deb on a Debian machine under qemu, and the unit tests on arm64 (root, the first time)
	@scripts/tools.sh apt /usr/sbin/debootstrap:debootstrap /sbin/mkfs.ext4:e2fsprogs \
		/usr/bin/qemu-system-x86_64:qemu-system-x86 /usr/bin/qemu-aarch64:qemu-user
	@scripts/tools.sh lab
	$(AS_ROOT) scripts/vm.sh
	rm -rf bin/vm && mkdir -p bin/vm/first bin/vm/next
	$(MAKE) -s dist ARCHES=amd64 VERSION=999.0.0 && cp dist/*.deb bin/vm/next
	$(MAKE) -s dist ARCHES=amd64 && cp dist/*.deb bin/vm/first
	go test -count=1 -tags vm -timeout 60m -v ./e2e/vm
	scripts/vm-arm64.sh

lab: build
	@echo "The lab needs root to make network, mount and PID namespaces. No packet leaves them."
	@scripts/tools.sh lab

origins:
	@scripts/tools.sh apt /usr/bin/git:git
	scripts/origins.sh

releases:
	@scripts/tools.sh apt /usr/bin/git:git
	scripts/releases.sh

man: ## regenerate the man page from the text of -help
	go test ./cmd/nomad-vip -run ManPage -write-man

proto: ## regenerate the plugin's wire code
	@scripts/tools.sh apt /usr/bin/protoc:protobuf-compiler
	GOBIN=$(CURDIR)/.tools/bin go install google.golang.org/protobuf/cmd/protoc-gen-go@v1.36.12
	GOBIN=$(CURDIR)/.tools/bin go install google.golang.org/grpc/cmd/protoc-gen-go-grpc@v1.6.2
	cd plugin/internal/wire && PATH="$(CURDIR)/.tools/bin:$$PATH" \
		protoc --go_out=paths=source_relative:. --go-grpc_out=paths=source_relative:. *.proto

clean: ## remove what was built and fetched
	rm -rf bin dist .tools
