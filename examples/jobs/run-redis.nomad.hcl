# Redis on every candidate: the primary on the VIP's holder, and its replicas
# elsewhere. A failover changes their roles and restarts nothing. The hosts need
# Debian's redis-server package, with its own service disabled.
#
# Replication is asynchronous, so a failover can lose the last writes. In a VRRP
# partition both hosts take writes, and one's are lost when it heals.

variable "candidates" {
  description = "How many nodes run keepalived."
  type        = number
  default     = 2
}

variable "steer" {
  description = "Move the VIP away before Redis stops. Where steering is off, this only logs a line."
  type        = bool
  default     = true
}

variable "driver" {
  type    = string
  default = "exec"
}

variable "password" {
  description = "Redis's password. Whoever may read the job can read it."
  type        = string
}

job "redis" {
  group "redis" {
    count = var.candidates

    constraint {
      distinct_hosts = true
    }

    # One copy at a time. Raise min_healthy_time above what a full sync takes.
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

    # An update keeps the data that is on the node.
    ephemeral_disk {
      sticky = true
    }

    network {
      port "redis" {
        static = 6379
      }
    }

    # Every copy gives the VIP, so clients find only the primary.
    # In a task, it would keep Nomad from restarting that task while the servers are gone.
    service {
      name     = "redis"
      provider = "nomad"
      address  = "${attr.vip.web.address}"
      port     = "redis"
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

    task "redis" {
      driver = var.driver

      config {
        command = "${NOMAD_ALLOC_DIR}/vip/nomad-vip"
        args = [
          "run", "-steer=${var.steer}",
          # Without -e, redis-cli exits 0 when Redis answers with an error.
          "-promote", "redis-cli -e REPLICAOF NO ONE",
          "-demote", "sh ${NOMAD_TASK_DIR}/demote.sh",
          "web", "--",
          "redis-server", "${NOMAD_SECRETS_DIR}/redis.conf",
        ]
      }

      env {
        REDISCLI_AUTH = var.password
      }

      template {
        destination = "secrets/redis.conf"
        data        = <<-EOF
          requirepass {{ env "REDISCLI_AUTH" | toJSON }}
          masterauth {{ env "REDISCLI_AUTH" | toJSON }}
          dir {{ env "NOMAD_ALLOC_DIR" }}/data
          appendonly yes
          repl-diskless-sync-delay 0
        EOF
      }

      # This fails until the replica has the primary's data. Only then does the
      # copy count as ready, so steering does not bring the VIP to an empty one.
      template {
        destination = "local/demote.sh"
        data        = <<-EOF
          redis-cli -e REPLICAOF "$VIP_ADDRESS" 6379 > /dev/null &&
            redis-cli INFO replication | grep -q master_link_status:up
        EOF
      }

      # Time for the VIP to leave, and then for Redis to save.
      kill_timeout = "20s"

      resources {
        cpu    = 50
        memory = 192
      }
    }
  }
}
