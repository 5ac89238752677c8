# One job that serves two VIPs, as in examples/keepalived/two-vips.conf. Each has a task with
# a `run` of its own, so they fail over apart. run.nomad.hcl explains the group's other blocks.
#
# An update or a drain leaves both VIPs on one host. `nomad-vip status` then gives the
# `move` that spreads them again.

variable "vips" {
  description = "The VIPs' names, as `nomad-vip list` shows them."
  type        = list(string)
  default     = ["web", "api"]
}

variable "candidates" {
  description = "How many nodes run keepalived."
  type        = number
  default     = 2
}

job "sites" {
  group "sites" {
    count = var.candidates

    constraint {
      distinct_hosts = true
    }

    update {
      health_check      = "task_states"
      min_healthy_time  = "15s"
      auto_revert       = true
      progress_deadline = "0s"
    }

    migrate {
      max_parallel = var.candidates
      health_check = "task_states"
    }

    restart {
      attempts = 2
      interval = "30s"
      delay    = "1s"
      mode     = "fail"
    }

    reschedule {
      delay          = "5s"
      delay_function = "constant"
      unlimited      = true
    }

    network {
      port "http" {
        static = 8088
      }
    }

    task "vip" {
      driver = "vip"

      lifecycle {
        hook    = "prestart"
        sidecar = true
      }

      config {
        share = true
      }

      resources {
        cpu    = 1
        memory = 10
      }
    }

    dynamic "task" {
      for_each = var.vips
      labels   = [task.value]

      content {
        driver = "exec"

        # Both may run on one host, so each binds only its own VIP, which `run` gives it.
        config {
          command = "${NOMAD_ALLOC_DIR}/vip/nomad-vip"
          args = [
            "run", "-steer", task.value, "--",
            "/bin/sh", "-c", "exec /bin/busybox httpd -f -p $VIP_ADDRESS:$NOMAD_PORT_http -h $NOMAD_TASK_DIR",
          ]
        }

        template {
          data        = "{{ env \"node.unique.name\" }}"
          destination = "local/index.html"
        }

        kill_timeout = "10s"

        resources {
          cpu    = 500
          memory = 192
        }
      }
    }
  }
}
