//go:build e2e || chaos

// Package chaos lays faults on a lab of three hosts, in rounds, and checks after
// each round that nomad-vip has converged, has done no harm, has neither lied
// nor fought, and has leaked nothing. `make chaos` draws the rounds from a seed;
// `make e2e` runs a fixed series.
package chaos

import (
	"flag"
	"testing"

	"github.com/nomadvip/nomad-vip/e2e/lab"
)

var keepLogs = flag.String("logs", "", "a `directory` to copy each lab's whole logs to")

func TestMain(m *testing.M) { lab.Main(m.Run) }
