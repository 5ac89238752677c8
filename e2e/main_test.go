//go:build e2e

// Package e2e runs the shipped binary, jobs and examples on real keepalived,
// Nomad and Consul. `make e2e` runs it.
package e2e

import (
	"testing"

	nomad "github.com/hashicorp/nomad/api"

	"github.com/nomadvip/nomad-vip/e2e/lab"
)

// The ports of the example jobs.
const (
	webPort     = 8080
	systemPort  = 8081
	ingressPort = 80
	writerPort  = 8085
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
        memory = 64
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
