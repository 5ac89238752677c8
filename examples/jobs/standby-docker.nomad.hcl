# A Docker standby that pulls no image during a failover.
#
# Docker would pull only after the gate has opened. So the tag is pinned (Nomad
# always pulls "latest"), the task "pull" fetches it while the gate is shut, and
# examples/nomad/client-docker.hcl keeps Nomad from collecting it.

variable "candidates" {
  description = "How many nodes run keepalived."
  type        = number
  default     = 2
}

locals {
  image = "nginx:1.28.0"
}

job "standby-docker" {
  group "standby-docker" {
    count = var.candidates

    constraint {
      distinct_hosts = true
    }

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

    task "pull" {
      driver = "docker"

      lifecycle {
        hook = "prestart"
      }

      config {
        image      = local.image
        entrypoint = ["/bin/true"]
      }

      # Up to Nomad 1.10.2, a Docker task cannot start with less cpu than 2.
      resources {
        cpu    = 2
        memory = 16
      }
    }

    task "nginx" {
      driver = "docker"

      config {
        image = local.image

        # Docker's `ports` would bind the node's own address, not the VIP.
        network_mode = "host"
      }

      service {
        name     = "nginx"
        provider = "nomad"
        address  = "${attr.vip.web.address}"
        port     = "http"
      }

      resources {
        cpu    = 50
        memory = 64
      }
    }
  }
}
