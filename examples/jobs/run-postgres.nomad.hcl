# PostgreSQL on every candidate: the primary on the VIP's holder, and its standbys
# elsewhere. The first primary makes the database, and each other copy clones it. A
# former primary restarts as a standby, and is rewound if it has WAL that the new one lacks.
#
# The hosts need Debian's postgresql package, with its own service disabled, and the host
# volume of ../nomad/client-volumes.hcl. With ACLs, apply jobs/lease.policy.hcl for this job.
#
# A move, a drain, an update or a stop loses no commit. But replication is asynchronous: when
# the primary dies, is cut off or loses the VIP unprepared, the commits that its standbys had not
# received are lost. That is usually milliseconds' worth, and up to about 10 s if they lagged.
# To lose none, run it with -var synchronous=true. Each commit then waits for every standby,
# since any of them may be promoted, and so hangs while one is down.

variable "synchronous" {
  type    = bool
  default = false
}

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

variable "version" {
  description = "PostgreSQL's major version, which is 15 in Debian 12."
  type        = string
  default     = "15"
}

variable "password" {
  description = "The password of the user postgres. Whoever may read the job can read it."
  type        = string
}

job "postgres" {
  group "postgres" {
    count = var.candidates

    constraint {
      distinct_hosts = true
    }

    # One copy at a time. Raise min_healthy_time above what a base backup takes.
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
      source = "postgres"
    }

    network {
      port "postgres" {
        static = 5432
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

    task "postgres" {
      driver = var.driver
      user   = "postgres"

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
          "sh", "/local/role.sh", "serve",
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
        PGBIN             = "/usr/lib/postgresql/${var.version}/bin"
        PGDATA            = "/data/postgres"
        PGHOST            = "/local"
        PGUSER            = "postgres"
        PGPASSWORD        = var.password
        PGCONNECT_TIMEOUT = "2"
      }

      template {
        destination = "local/postgresql.conf"
        data        = <<-EOF
          listen_addresses = '*'
          unix_socket_directories = '/local'
          hba_file = '/local/pg_hba.conf'
          primary_conninfo = 'host={{ env "attr.vip.${var.vip}.address" }}'
          synchronous_standby_names = '${var.synchronous ? "${var.candidates - 1} (walreceiver)" : ""}'

          # For pg_rewind, and for a standby that has been away.
          wal_log_hints = on
          wal_keep_size = 1GB

          # A connection to the VIP goes silent when that moves.
          wal_receiver_status_interval = 1s
          wal_retrieve_retry_interval = 500ms
          wal_receiver_timeout = 10s
          wal_sender_timeout = 10s
        EOF
      }

      template {
        destination = "local/pg_hba.conf"
        data        = <<-EOF
          local all         postgres     peer
          host  all         all      all scram-sha-256
          host  replication postgres all scram-sha-256
        EOF
      }

      template {
        destination = "local/role.sh"
        data        = <<-EOF
          set -e
          PATH=$PGBIN:$PATH
          exec > /dev/null
          sql() { psql -XAt -h "$1" -c "$2"; }
          # Prints how far a primary is, and fails for a standby.
          position() { sql "$1" 'SELECT pg_current_wal_flush_lsn()'; }
          # Gives the standby on host $1 two seconds to receive the WAL up to $2.
          reaches() { timeout 2 sh "$0" await "$1" "$2"; }

          # The data directory appears whole or not at all.
          clone() {
            position "$VIP_ADDRESS" 2> /dev/null && rm -rf /data/clone &&
              pg_basebackup -h "$VIP_ADDRESS" -D /data/clone --checkpoint=fast && mv -T /data/clone "$PGDATA"
          }
          # Prints how far a standby is that has not received all of its primary's WAL.
          behind() {
            lsn=$(position "$VIP_ADDRESS") && sql "$PGHOST" "SELECT pg_last_wal_receive_lsn(), pg_last_wal_replay_lsn()
              WHERE pg_is_in_recovery() AND coalesce(pg_last_wal_receive_lsn() < '$lsn', true)" | grep .
          }
          # Stops a standby that has been behind at one place for 10 s. It has diverged, or the WAL that it needs is gone.
          monitor() {
            seconds=0
            while [ $seconds -lt 10 ]; do
              sleep 2
              last=$now
              now=$(behind 2> /dev/null) && [ "$now" = "$last" ] && seconds=$((seconds + 2)) || seconds=0
            done
            echo > /local/stranded
            pg_ctl stop -m fast
          }
          # Rewinds the data, or leaves it in /data/old for a new clone to take its place.
          rejoin() {
            rm -rf /data/old
            mv "$PGDATA" /data/old
            sql "$VIP_ADDRESS" CHECKPOINT &&
              pg_rewind -D /data/old --source-server="host=$VIP_ADDRESS" 2>&1 | grep 'Done!' && mv /data/old "$PGDATA"
          }

          case $1 in
          serve)
            trap exit INT TERM
            # PostgreSQL's own locks name a process id, which after a crash is that of another process in the new container.
            exec 9> /data/lock
            flock -n 9
            rm -f "$PGDATA/postmaster.pid" /local/.s.PGSQL.*
            while :; do
              until [ -d "$PGDATA" ] || clone; do sleep 0.2; done
              rm -f /local/promoted /local/stranded
              echo > "$PGDATA/standby.signal"
              monitor &
              postgres -c config_file=/local/postgresql.conf -c data_directory="$PGDATA"
              [ -e /local/stranded ] || exit 0
              rejoin || true
            done
            ;;
          promote)
            if [ ! -d "$PGDATA" ] && [ ! -d /data/old ]; then
              rm -rf /data/new
              echo "$PGPASSWORD" > /secrets/password
              initdb -D /data/new --pwfile=/secrets/password --encoding=UTF8 --locale=C
              mv -T /data/new "$PGDATA"
            fi
            until position "$PGHOST" 2> /dev/null; do
              echo > /local/promoted
              pg_ctl promote --no-wait 2> /dev/null || true
              sleep 0.02
            done
            echo > /local/promoted
            ;;
          demote)
            [ ! -e /local/promoted ] || pg_ctl stop -m immediate
            ;;
          ready)
            lsn=$(position "$VIP_ADDRESS")
            reaches "$PGHOST" "$lsn"
            sql "$PGHOST" 'SELECT status FROM pg_stat_wal_receiver' | grep streaming
            ;;
          release)
            set -- $(sql "$PGHOST" "SELECT client_addr FROM pg_stat_replication WHERE application_name = 'walreceiver'")
            [ $# -ge "$VIP_STANDBYS" ] || { echo "only $# of $VIP_STANDBYS standbys are connected" >&2; exit 1; }
            lsn=$(position "$PGHOST")
            for standby; do reaches "$standby" "$lsn"; done
            pg_ctl stop -m fast -t 5 || { pg_ctl stop -m immediate; exit 1; }
            lsn=$(LC_ALL=C pg_controldata | sed -n 's/^Latest checkpoint location: *//p')
            for standby; do reaches "$standby" "$lsn"; done
            ;;
          await)
            until sql "$2" "SELECT pg_last_wal_receive_lsn() >= '$3'" | grep t; do sleep 0.05; done
            ;;
          check)
            # A server that is starting refuses connections, which is status 1. One that is being cloned has no pid file.
            [ ! -e "$PGDATA/postmaster.pid" ] || pg_isready || [ $? = 1 ]
            ;;
          esac
        EOF
      }

      # Time for the handover, and then for a clean stop.
      kill_timeout = "30s"

      resources {
        cpu    = 500
        memory = 512
      }
    }
  }
}
