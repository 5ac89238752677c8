# A job that keeps off the holder, such as a database dump or a replica.

job "backup" {
  type = "service"

  constraint {
    attribute = "${attr.vip.web.held}"
    value     = "false"
  }

  group "backup" {
    # Host networking, a static port and a wildcard bind: the task then answers
    # on every address of the node, the VIP included.
    network {
      port "http" {
        static = 8082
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
