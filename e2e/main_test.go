//go:build e2e

// Package e2e runs the shipped binary, jobs and examples on real keepalived,
// Nomad and Consul. `make e2e` runs it.
package e2e

import (
	"cmp"
	"strings"
	"testing"

	"github.com/nomadvip/nomad-vip/e2e/lab"
)

// The ports of the example jobs.
const (
	webPort           = 8080
	systemPort        = 8081
	ingressPort       = 80
	writerPort        = 8085
	devicePort        = 8083
	metaPort          = 8084
	systemStandbyPort = 8086
)

func TestMain(m *testing.M) { lab.PacedMain(m.Run) }

// start gives the scenario a lab of its own, beside the others.
func start(t *testing.T, config lab.Config) *lab.Lab {
	t.Helper()
	t.Parallel()
	return lab.Start(t, config)
}

var onHolder = lab.Constraint("${attr.vip.held}", "=", "true")

func pluginBlock(config string) string {
	return "client { enabled = true }\nplugin \"nomad-vip\" {\nconfig {\n" + config + "\n}\n}\n"
}

// edit replaces a part of a text that must have it.
func edit(l *lab.Lab, text, old, replacement string) string {
	l.Must(lab.Contains(text, old))
	return strings.ReplaceAll(text, old, replacement)
}

// awaitHeld waits until the host's watcher, which needs no cluster for it, says so of a VIP.
func awaitHeld(l *lab.Lab, h *lab.Host, name, reason string) {
	l.Await(name+" "+reason+" on "+h.Name, func() error {
		_, body, err := h.Get(lab.WatcherURL + "/v1/vip/" + name)
		return cmp.Or(err, lab.Contains(body, `"reason":"`+reason+`"`))
	})
}
