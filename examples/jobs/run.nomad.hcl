# HAProxy as an ingress on the VIP. The task runs on every candidate, and
# `nomad-vip run` starts HAProxy on the one that holds the VIP, with or without
# Nomad's servers. The hosts need haproxy, and busybox for the check.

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
  description = "Move the VIP away before HAProxy stops. Where steering is off, this only logs a line."
  type        = bool
  default     = true
}

variable "driver" {
  type    = string
  default = "exec"
}

variable "provider" {
  description = "Where the service is registered: nomad or consul."
  type        = string
  default     = "nomad"
}

# With this the template reads from Nomad, so use the template block of examples/nomad/client.hcl.
variable "backend" {
  description = "The Nomad service that gets every request but those for /."
  type        = string
  default     = ""
}

job "ingress" {
  group "ingress" {
    count = var.candidates

    constraint {
      distinct_hosts = true
    }

    # A waiting copy answers no check, so it is healthy when its tasks run.
    # The next old copy stays until the first new one has served its 10 s on the VIP.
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
        static = 80
      }
    }

    # Nomad's provider lists every copy whatever its check says, so each gives
    # the VIP. Consul leaves out a copy whose check fails, so there each gives
    # its node's address, where only the active one answers.
    # In a task, it would keep Nomad from restarting that task while the servers are gone.
    service {
      name     = "ingress"
      provider = var.provider
      address  = var.provider == "nomad" ? format("$${attr.vip.%s.address}", var.vip) : ""
      port     = "http"

      check {
        type     = "tcp"
        interval = "2s"
        timeout  = "1s"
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

    task "haproxy" {
      driver = var.driver

      config {
        command = "${NOMAD_ALLOC_DIR}/vip/nomad-vip"
        args = [
          "run", "-steer=${var.steer}",
          "-verify", "/usr/sbin/haproxy -c -f ${NOMAD_TASK_DIR}/haproxy.cfg",
          "-check", "/bin/busybox wget -q -O /dev/null http://127.0.0.1:${NOMAD_PORT_http}/",
          var.vip, "--",
          "/usr/sbin/haproxy", "-W", "-db", "-f", "${NOMAD_TASK_DIR}/haproxy.cfg",
        ]
      }

      template {
        destination = "local/haproxy.cfg"

        # With -W, HAProxy reloads on this signal and refuses no connection.
        # A waiting copy runs -verify again, and is not ready while that fails.
        change_mode   = "signal"
        change_signal = "SIGUSR2"

        data = <<-EOF
          global
            maxconn 1000
          .if version_atleast(2.6)
            # Or HAProxy reads every system CA before it serves, for its built-in
            # HTTP client. Remove this if you use that client (Lua, OCSP updates).
            httpclient.ssl.verify none
          .endif

          defaults
            mode http
            timeout connect 5s
            timeout client 30s
            timeout server 30s

          frontend ingress
            bind :{{ env "NOMAD_PORT_http" }}
            http-request return status 200 content-type text/plain string "{{ env "node.unique.name" }}" if { path / }
            default_backend app

          backend app
          %{if var.backend != ""}{{ range $i, $app := nomadService "${var.backend}" }}
            server app{{ $i }} {{ $app.Address }}:{{ $app.Port }}
          {{ end }}%{endif}
        EOF
      }

      # Time for the VIP to leave, and then for HAProxy to end.
      kill_timeout = "10s"

      # On a busy host, a larger share of the CPU makes a takeover quicker.
      resources {
        cpu    = 500
        memory = 192
      }
    }
  }
}
