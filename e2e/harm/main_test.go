//go:build e2e

// Package harm checks that steering never costs clients more than they would suffer without it.
package harm

import (
	"testing"

	"github.com/nomadvip/nomad-vip/e2e/lab"
)

// Outages can be compared only while these labs get the CPU as soon as they want it.
func TestMain(m *testing.M) { lab.UrgentMain(m.Run) }
