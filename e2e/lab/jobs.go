package lab

import (
	"fmt"
	"time"

	nomad "github.com/hashicorp/nomad/api"
)

// Idler returns a service job that only sleeps, with more HCL in its job, group and task blocks.
func (l *Lab) Idler(name, job, group, task string) *nomad.Job {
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

// Purge purges jobs, and returns once every client has heard of that. A purge only deletes allocations, which a
// client that is between two queries misses until one of its others changes. So a short job is run on each.
func (l *Lab) Purge(jobs ...string) {
	l.t.Helper()
	for _, job := range jobs {
		_, _, err := l.Nomad.Jobs().Deregister(job, true, nil)
		l.Must(err)
	}
	brief := l.Idler(fmt.Sprint("after-purge-", time.Now().UnixMilli()), `type = "sysbatch"`, "", "")
	brief.TaskGroups[0].Tasks[0].Config["args"] = []string{"true"}
	l.Submit(brief)
	for _, h := range l.Clients {
		h.AwaitTask(*brief.ID, "t", "dead")
	}
}

// Constraint returns a constraint block.
func Constraint(attribute, operator, value string) string {
	return "constraint {\nattribute = \"" + attribute + "\"\noperator = \"" + operator + "\"\nvalue = \"" + value + "\"\n}\n"
}
