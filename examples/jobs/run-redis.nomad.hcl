# Redis on every candidate: the primary on the VIP's holder, and its replicas
# elsewhere. A failover changes their roles and restarts nothing.
#
# The hosts need Debian's redis-server package, with its own service disabled, and
# the host volume of ../nomad/client-volumes.hcl. With ACLs, apply jobs/lease.policy.hcl.
#
# A move, a drain, an update or a stop loses no write. But replication is asynchronous: when
# the primary dies, is cut off or loses the VIP unprepared, the writes that its replicas had not
# received are lost. That is usually milliseconds' worth, and up to about 10 s if they lagged.
# Redis has no synchronous mode. A client gets one by sending `WAIT N 0` after each write, with
# N the number of replicas, and counting the write as done only once that has answered.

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

variable "steer" {
  description = "Keep the VIP on a host whose copy may be the primary. Where steering is off, this only logs a line."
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

    # Unlike an ephemeral disk, this outlasts `nomad job stop` and a long outage.
    volume "data" {
      type   = "host"
      source = "redis"
    }

    network {
      port "redis" {
        static = 6379
      }
    }

    # Clients connect to the VIP, so there is no service. One with provider = "nomad" can fail
    # the primary's allocation when its agent restarts while a server is dead.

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
      user   = "redis"

      config {
        command = "${NOMAD_ALLOC_DIR}/vip/nomad-vip"
        args = [
          "run", "-steer=${var.steer}", "-state-dir", "/data",
          "-promote", "sh /local/role.sh promote",
          "-demote", "sh /local/role.sh demote",
          "-ready", "sh /local/role.sh ready",
          "-release", "sh /local/role.sh release",
          "-check", "sh /local/role.sh check",
          var.vip, "--",
          "redis-server", "/secrets/redis.conf",
        ]
      }

      # `run` takes the lease with this.
      identity {
        file = true
      }

      volume_mount {
        volume      = "data"
        destination = "/data"
      }

      env {
        REDISCLI_AUTH = var.password
      }

      # It starts as a replica, and lets nobody sync from it until it is promoted. Otherwise a
      # copy that has the VIP without the lease could overwrite the others' data with its own.
      template {
        destination = "secrets/redis.conf"
        data        = <<-EOF
          requirepass {{ env "REDISCLI_AUTH" | printf "%q" }}
          user replica off {{ env "REDISCLI_AUTH" | print ">" | printf "%q" }} +psync +replconf +ping
          masteruser replica
          masterauth {{ env "REDISCLI_AUTH" | printf "%q" }}
          replicaof {{ env "attr.vip.${var.vip}.address" }} 6379
          dir /data
          appendonly yes
          appendfsync always
          repl-diskless-sync-delay 0
        EOF
      }

      template {
        destination = "local/role.sh"
        data        = <<-EOF
          set -e
          exec > /dev/null
          # Without -e, redis-cli exits 0 when Redis answers with an error.
          redis() { redis-cli -e "$@"; }
          info() { redis -h "$1" INFO replication persistence | tr -d '\r'; }
          # Prints how far a primary is, and fails for a replica.
          position() { info "$1" | sed -n '/^role:slave/q; s/^master_repl_offset://p' | grep .; }
          # Gives the replica on host $1 two seconds to reach position $2.
          reaches() { timeout 2 sh "$0" await "$1" "$2"; }

          case $1 in
          promote)
            redis REPLICAOF NO ONE
            redis ACL SETUSER replica on
            redis CONFIG SET min-replicas-to-write 0
            ;;
          demote)
            redis ACL SETUSER replica off
            redis REPLICAOF "$VIP_ADDRESS" 6379
            redis CLIENT KILL TYPE normal
            ;;
          ready)
            was_ready=$(rm /local/ready 2> /dev/null && echo yes || true)
            offset=$(position "$VIP_ADDRESS")
            reaches 127.0.0.1 "$offset"
            # After a full sync, the data is not on the disk until the log has been rewritten.
            if [ -z "$was_ready" ] && info 127.0.0.1 | grep -E '^aof_rewrite_(in_progress|scheduled):1'; then exit 1; fi
            echo > /local/ready
            ;;
          release)
            set -- $(info 127.0.0.1 | sed -n 's/^slave.*:ip=\([^,]*\),.*state=online,.*lag=[0-2]$/\1/p')
            [ $# -ge "$VIP_STANDBYS" ] || { echo "only $# of $VIP_STANDBYS replicas are connected" >&2; exit 1; }
            # This refuses writes. CLIENT PAUSE would leave them waiting on a host that is about to lose the VIP.
            redis CONFIG SET min-replicas-to-write 1000
            offset=$(position 127.0.0.1)
            for replica; do reaches "$replica" "$offset"; done
            ;;
          await)
            until [ "$(info "$2" | sed -n '/^master_link_status:down/q; s/^slave_repl_offset://p')" -ge "$3" ] 2> /dev/null; do sleep 0.05; done
            ;;
          check)
            redis ROLE
            ;;
          esac
        EOF
      }

      # Time for the handover, and then for a clean stop.
      kill_timeout = "30s"

      resources {
        cpu    = 500
        memory = 192
      }
    }
  }
}
