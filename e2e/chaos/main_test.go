//go:build e2e || chaos

// Package chaos lays faults on a lab of three hosts, in rounds, and checks the
// invariants of docs/failure-modes.md after each. `make chaos` draws the rounds from
// a seed; `make e2e` runs a fixed series.
//
// A fault that is alone lasts until the cluster has done what it can despite it,
// such as a failover, which must take under 45 s. One that calls for nothing
// lasts 3 to 10 s. Faults that overlap strike any host.
//
// This package only lays faults, records what happens, and measures leaks. Package judge
// decides from that record, and has every limit and allowance. The run logs each excuse.
//
// Each seed has a lab, and fixes the order and timing of its faults, though not
// how the agents answer them. A broken invariant prints the seed and the round's
// timeline. Run directly, the test also takes -faults, -overlap and -logs. The last saves
// each seed's record too. A race may not come again, so try a change to the judge on that:
//
//	go test -tags chaos -timeout 0 -run Random ./e2e/chaos -seeds 1 -logs /tmp/chaos
//	go run ./e2e/chaos/rejudge </tmp/chaos/TestRandomFaults/seed=1/record.json
//
// A machine too busy to start a task within seconds fails the run, since no allowance covers
// that. Run one lab for each core if the machine has other work.
package chaos

import (
	"flag"
	"testing"

	"github.com/nomadvip/nomad-vip/e2e/lab"
)

var keepLogs = flag.String("logs", "", "a `directory` to copy each lab's whole logs and its record to")

func TestMain(m *testing.M) { lab.Main(m.Run) }
