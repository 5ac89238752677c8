# A task that must stop the moment its node loses the VIP, even if no Nomad
# server is in reach. The guard then fails the allocation, and a new one takes
# its place behind the gate.
#
# This is no lock: in a VRRP partition both hosts hold the VIP, and both write.
# single-writer.nomad.hcl is one.

variable "candidates" {
  description = "How many nodes run keepalived."
  type        = number
  default     = 2
}

job "writer" {
  group "writer" {
    count = var.candidates

    constraint {
      distinct_hosts = true
    }

    # A standby never becomes healthy, so a deployment would stall on it.
    update {
      max_parallel = 0
    }

    # A drain leaves count - max_parallel healthy copies in place, and there may be
    # none. With any lower number it can wait until its deadline.
    migrate {
      max_parallel = var.candidates + 1
    }

    reschedule {
      delay          = "5s"
      delay_function = "constant"
      unlimited      = true
    }

    network {
      port "http" {
        static = 8085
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

    task "guard" {
      driver = "vip"

      restart {
        attempts = 0
        mode     = "fail"
      }

      config {
        exit_without = "web"
      }

      resources {
        cpu    = 1
        memory = 10
      }
    }

    task "writer" {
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
