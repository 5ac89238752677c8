package lab

import nomad "github.com/hashicorp/nomad/api"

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

// Constraint returns a constraint block.
func Constraint(attribute, operator, value string) string {
	return "constraint {\nattribute = \"" + attribute + "\"\noperator = \"" + operator + "\"\nvalue = \"" + value + "\"\n}\n"
}
