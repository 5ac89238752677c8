#!/bin/sh
# Runs the unit tests as arm64 programs under qemu-user, but for those that it cannot run.
set -eu
cd "$(dirname "$0")/.."

# qemu-user refuses PR_SET_CHILD_SUBREAPER and new namespaces, which a real `run` and its tests need.
skip=$(grep -ohP '^func \KTest\w+(?=\(t )' cmd/nomad-vip/run_test.go internal/run/run_test.go | paste -sd '|')
# The first limits processor time. The second stats /proc/self/exe, and gets the emulator.
# The others start their own binary again, which the kernel cannot run.
skip="$skip|TestLimits|TestWhatAJobPlantsTouchesNothingOutside|TestAStopIsReleasedOnceTheVIPHasLeft|TestOnlyThePluginOfADeadAgentIsEnded"
skip="$skip|TestASyncGroupIsSteeredAsOne|$(grep -ohP '^func \KTest\w+' internal/steering/control/fault_test.go | paste -sd '|')"

CGO_ENABLED=0 GOARCH=arm64 go test -count=1 -exec qemu-aarch64 -skip "^($skip)\$" ./...
