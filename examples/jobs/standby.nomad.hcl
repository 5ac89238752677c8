# HAProxy as a standby ingress: a copy waits on every candidate, and the one on
# the holder starts as soon as the VIP arrives, with or without Nomad's servers.

variable "candidates" {
  description = "How many nodes run keepalived."
  type        = number
  default     = 2
}

variable "driver" {
  type    = string
  default = "exec"
}

job "ingress" {
  group "ingress" {
    count = var.candidates

    constraint {
      distinct_hosts = true
    }

    # A standby never becomes healthy, so a deployment would stall on it. This
    # makes none, and replaces every copy at once.
    update {
      max_parallel = 0
    }

    # A drain leaves count - max_parallel healthy copies in place, and there may be
    # none. With any lower number it can wait until its deadline.
    migrate {
      max_parallel = var.candidates + 1
    }

    # The default, 30 s rising to an hour, would leave a node without its standby.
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

    task "haproxy" {
      driver = var.driver

      config {
        command = "/usr/sbin/haproxy"
        args    = ["-db", "-f", "${NOMAD_TASK_DIR}/haproxy.cfg"]
      }

      template {
        destination = "local/haproxy.cfg"
        data        = <<-EOF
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
            # Your backends go here.
            http-request return status 200 content-type text/plain string "{{ env "node.unique.name" }}"
        EOF
      }

      # On the task, not the group: a group's service registers while the gate is shut.
      service {
        name     = "ingress"
        provider = "nomad"
        address  = "${attr.vip.web.address}"
        port     = "http"
      }

      # The node cannot stand by again until this task has ended.
      kill_signal = "SIGKILL"

      resources {
        cpu    = 50
        memory = 192
      }
    }
  }
}
