# A program of which at most one copy may run, such as a scheduler or a queue's
# consumer. It runs where the VIP is, and only while that copy holds the job's lease.
# So in a VRRP partition, when two hosts have the VIP, still only one runs it.
#
# The cost: with no Nomad server in reach for about 13 s, it runs nowhere.
# With ACLs, apply jobs/lease.policy.hcl for this job.

variable "vip" {
  description = "The VIP's name, as `nomad-vip list` shows it."
  type        = string
  default     = "web"
}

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

    # One copy at a time.
    update {
      health_check     = "task_states"
      min_healthy_time = "15s"
      auto_revert      = true

      # Revert at the first failed copy, not after ten minutes of replacing it.
      progress_deadline = "0s"
    }

    # A drained copy has no spare node to go to, so do not wait for a replacement.
    migrate {
      max_parallel = var.candidates
      health_check = "task_states"
    }

    # Restart a crash at once, but fail a broken version soon, so that it is reverted.
    restart {
      attempts = 2
      interval = "30s"
      delay    = "1s"
      mode     = "fail"
    }

    # The default, 30 s rising to an hour, would leave a node without its copy.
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

    # Gives the allocation the nomad-vip binary and the plugin's view of the VIPs.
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

    task "writer" {
      driver = "exec"

      config {
        command = "${NOMAD_ALLOC_DIR}/vip/nomad-vip"
        args = [
          "run", "-steer", "-lease=15s", var.vip, "--",
          "/bin/busybox", "httpd", "-f", "-p", "${NOMAD_PORT_http}", "-h", "${NOMAD_TASK_DIR}",
        ]
      }

      # `run` takes the lease with this.
      identity {
        file = true
      }

      template {
        data        = "{{ env \"node.unique.name\" }}"
        destination = "local/index.html"
      }

      kill_signal  = "SIGTERM"
      kill_timeout = "10s"

      resources {
        cpu    = 100
        memory = 192
      }
    }
  }
}
