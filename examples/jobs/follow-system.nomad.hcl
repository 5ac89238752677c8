# A system job that runs on the holder. Unlike a service job it starts there
# without waiting for Nomad to call a dead holder down.

job "web-system" {
  type = "system"

  constraint {
    attribute = "${attr.vip.web.held}"
    value     = "true"
  }

  group "web-system" {
    # Host networking, a static port and a wildcard bind: the task then answers
    # on every address of the node, the VIP included.
    network {
      port "http" {
        static = 8081
      }
    }

    task "httpd" {
      driver = "exec"

      config {
        command = "/bin/busybox"
        args    = ["httpd", "-f", "-p", "${NOMAD_PORT_http}", "-h", "${NOMAD_TASK_DIR}"]
      }

      template {
        data        = "{{ env \"node.unique.name\" }}"
        destination = "local/index.html"
      }

      # As process 1 of its container busybox ignores gentler signals, and the
      # replacement is not started until this task has ended.
      kill_signal = "SIGKILL"

      resources {
        cpu    = 20
        memory = 192
      }
    }
  }
}
