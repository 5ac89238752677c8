# A standby as a system job: every node with the plugin gets a copy, so there is
# no count to keep in step with the candidates.

job "standby-system" {
  type = "system"

  group "standby-system" {
    # From Nomad 1.11 a system job has deployments, which wait for each copy to
    # become healthy, and a standby never does. Replace them all in the first
    # step: max_parallel must be at least the number of candidates.
    update {
      max_parallel = 100
    }

    network {
      port "http" {
        static = 8086
      }
    }

    task "gate" {
      driver = "vip"

      lifecycle {
        hook = "prestart"
      }

      config {
        wait_for = "web"
      }

      resources {
        cpu    = 1
        memory = 10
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

      kill_signal = "SIGKILL"

      resources {
        cpu    = 20
        memory = 192
      }
    }
  }
}
