//go:build e2e

// Package e2e runs the shipped binary, jobs and examples on real keepalived,
// Nomad and Consul. `make e2e` runs it.
package e2e

import (
	"cmp"
	"strings"
	"testing"
	"time"

	nomad "github.com/hashicorp/nomad/api"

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

func TestMain(m *testing.M) { lab.Main(m.Run) }

// start gives the scenario a lab of its own, beside the others.
func start(t *testing.T, config lab.Config) *lab.Lab {
	t.Helper()
	t.Parallel()
	return lab.Start(t, config)
}

// idler returns a service job that only sleeps, with more HCL in its job, group and task blocks.
func idler(l *lab.Lab, name, job, group, task string) *nomad.Job {
	return l.Parse(`job "` + name + `" {
  ` + job + `
  group "g" {
    ` + group + `
    task "t" {
      driver = "exec"
      config {
        command = "/bin/busybox"
        args    = ["sleep", "3600"]
      }
      kill_signal = "SIGKILL"
      logs { disabled = true }
      resources {
        cpu    = 10
        memory = 192
      }
      ` + task + `
    }
  }
}`)
}

func constraint(attribute, operator, value string) string {
	return "constraint {\nattribute = \"" + attribute + "\"\noperator = \"" + operator + "\"\nvalue = \"" + value + "\"\n}\n"
}

var onHolder = constraint("${attr.vip.held}", "=", "true")

func pluginBlock(config string) string {
	return "client { enabled = true }\nplugin \"nomad-vip\" {\nconfig {\n" + config + "\n}\n}\n"
}

// edit replaces a part of a text that must have it.
func edit(l *lab.Lab, text, old, replacement string) string {
	l.Must(lab.Contains(text, old))
	return strings.ReplaceAll(text, old, replacement)
}

// awaitCaughtUp waits until the servers have heard all that these hosts had to
// tell. A client sends its whole node at once, so a meta key rides with the rest.
func awaitCaughtUp(hosts ...*lab.Host) {
	mark := time.Now().Format(time.RFC3339Nano)
	for _, h := range hosts {
		h.Sh("nomad node meta apply mark=" + mark)
	}
	for _, h := range hosts {
		h.AwaitNode("caught up", func(n *nomad.Node) error { return lab.Equal(n.Meta["mark"], mark) })
	}
}

// awaitHeld waits until the host's watcher, which needs no cluster for it, says so of a VIP.
func awaitHeld(l *lab.Lab, h *lab.Host, name, reason string) {
	l.Await(name+" "+reason+" on "+h.Name, func() error {
		_, body, err := h.Get(lab.WatcherURL + "/v1/vip/" + name)
		return cmp.Or(err, lab.Contains(body, `"reason":"`+reason+`"`))
	})
}
