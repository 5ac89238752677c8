# An unchanged Docker image on the VIP. Its container runs on every candidate,
# so a failover pulls nothing and does not wait for Docker.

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
  description = "Move the VIP away before the program stops. Where steering is off, this only logs a line."
  type        = bool
  default     = true
}

variable "image" {
  type    = string
  default = "nginx:1.28.0"
}

variable "command" {
  description = "The image's own ENTRYPOINT and CMD. Docker drops both when a task sets an entrypoint."
  type        = list(string)
  default     = ["/docker-entrypoint.sh", "nginx", "-g", "daemon off;"]
}

variable "network" {
  description = "host, or bridge, which needs the CNI plugins and a client with no host_network."
  type        = string
  default     = "host"
}

job "run-docker" {
  group "run-docker" {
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
      mode = var.network

      port "http" {
        static = 80
      }
    }

    # Every copy gives the VIP, so clients find only the active one.
    # In a task, it would keep Nomad from restarting that task while the servers are gone.
    service {
      name     = "run-docker"
      provider = "nomad"
      address  = format("$${attr.vip.%s.address}", var.vip)
      port     = "http"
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

    task "server" {
      driver = "docker"

      config {
        image      = var.image
        entrypoint = ["/alloc/vip/nomad-vip", "run", "-steer=${var.steer}", var.vip, "--"]
        args       = var.command

        # Docker's `ports` would bind the node's own address, not the VIP. With
        # no mode of its own, the container joins the group's bridge network.
        network_mode = var.network == "host" ? "host" : ""
      }

      # Docker would send the image's STOPSIGNAL, which `run` may not take for a request to stop.
      kill_signal = "SIGTERM"

      # Time for the VIP to leave, and then for the program to end.
      kill_timeout = "10s"

      resources {
        cpu    = 50
        memory = 64
      }
    }
  }
}
