//go:build e2e || chaos

// Package chaos lays faults on a lab of three hosts, in rounds, and checks after
// each round that nomad-vip has converged, has done no harm, has neither lied
// nor fought, and has leaked nothing. `make chaos` draws the rounds from a seed;
// `make e2e` runs a fixed series.
//
// A fault that is alone lasts until the cluster has done what it can despite it,
// such as a failover, which must take under 45 s. One that calls for nothing
// lasts 3 to 10 s. Faults that overlap strike any host.
//
// The run records the address on each host from the kernel. By that it judges
// every stop, restart, gate and guard in Nomad's own records, and every change of
// a key. An act may rest on a state up to 3 s old, or older across a freeze or a
// lost link. A restart that Nomad carries out after its call has timed out is judged
// by the state when it was asked for, and a key that changes just after an outage of
// Consul by the 7 s for which that holds a call. Both are counted apart, as are the
// allocations that Nomad replaces by itself.
//
// `status` must not exit 0 once a port of the VIP has been silent for 30 s. If it does so
// with Consul down and Nomad's leader under 10 s old, that is counted instead.
// The client's ARP entries are short-lived, since `status` cannot see a stale one.
//
// Three faults of Nomad's own are counted and do not fail a run, each only on
// Nomad's own evidence: a stray task, a pause, and a revived allocation. The files
// with those names say how each is known, and docs/failure-modes.md what it costs.
//
// Each seed has a lab, and fixes the order and timing of its faults, though not
// how the agents answer them. A broken invariant prints the seed and the round's
// timeline. Run directly, the test also takes -faults, -overlap and -logs. A
// machine too busy to start a task within seconds fails the run: two cores carry
// four labs, or five if they are fast.
package chaos

import (
	"flag"
	"testing"

	"github.com/nomadvip/nomad-vip/e2e/lab"
)

var keepLogs = flag.String("logs", "", "a `directory` to copy each lab's whole logs to")

func TestMain(m *testing.M) { lab.Main(m.Run) }
