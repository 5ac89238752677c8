# The watcher: publishes each VIP's holder to Consul, and makes the jobs on its
# node follow. With ACLs on, apply watcher.policy.hcl first.
#
#   nomad job run jobs/watcher.nomad.hcl

variable "namespace" {
  type    = string
  default = "default"
}

variable "node_pool" {
  description = "The candidates' node pool. Nomad 2.0.1 cannot run a job in \"all\": name the pool there."
  type        = string
  default     = "all"
}

variable "driver" {
  description = "exec or raw_exec"
  type        = string
  default     = "exec"
}

variable "binary" {
  description = "Where nomad-vip is on each node. Under exec it must be inside the client's chroot_env."
  type        = string
  default     = "/usr/local/bin/nomad-vip"
}

variable "consul_address" {
  description = "The node's Consul agent. Empty turns Consul off."
  type        = string
  default     = "127.0.0.1:8500"
}

variable "consul_token" {
  description = "Use the item consul_token of the Nomad variable nomad/jobs/nomad-vip."
  type        = bool
  default     = false
}

variable "consul_identity" {
  description = "Get the Consul token by the task's workload identity instead. Needs Nomad 1.7."
  type        = bool
  default     = false
}

variable "consul_tls" {
  description = "Use mTLS, with that variable's items consul_ca, consul_cert and consul_key."
  type        = bool
  default     = false
}

variable "consul_tls_server_name" {
  description = "The name in the Consul agent's certificate."
  type        = string
  default     = "localhost"
}

variable "nobody_uid" {
  description = "The user ID of nobody, who alone may read those items' files."
  type        = number
  default     = 65534
}

variable "http_port" {
  description = "Health and metrics, on loopback."
  type        = number
  default     = 9476
}

variable "require_plugin" {
  description = "Run only on nodes that have loaded the vip driver, and with a share task, which steering needs."
  type        = bool
  default     = true
}

variable "flags" {
  description = "More flags for `nomad-vip watch`, such as [\"-dry-run\"]."
  type        = list(string)
  default     = []
}

locals {
  secrets = concat(
    var.consul_token ? ["consul_token"] : [],
    var.consul_tls ? ["consul_ca", "consul_cert", "consul_key"] : [],
  )

  # raw_exec has no chroot, so a task's directory lies under data_dir, which only
  # root may enter if Nomad has made it. There the watcher starts as root in its
  # directory, becomes nobody, and finds its files from where it stands.
  raw         = var.driver == "raw_exec"
  secrets_dir = local.raw ? "/proc/self/cwd/secrets" : "$${NOMAD_SECRETS_DIR}"
  alloc_dir   = local.raw ? "../alloc" : "$${NOMAD_ALLOC_DIR}"
}

job "nomad-vip" {
  type      = "system"
  namespace = var.namespace
  node_pool = var.node_pool

  dynamic "constraint" {
    for_each = var.require_plugin ? ["$${attr.driver.vip}"] : []
    content {
      attribute = constraint.value
      operator  = "is_set"
    }
  }

  # Keep this name: `nomad-vip move` writes the variable nomad/jobs/nomad-vip/watcher,
  # which the group may read because of it.
  group "watcher" {
    # From Nomad 1.11 an update goes one node at a time, and waits for the check below.
    update {
      max_parallel     = 1
      min_healthy_time = "1s"
    }

    # Promptly and for ever. A system job's default gives up after two tries.
    restart {
      attempts = 5
      delay    = "1s"
      interval = "5s"
      mode     = "delay"
    }

    # http_port is not reserved, since Nomad would then place no successor beside a
    # watcher that is still stopping. A task's check needs a port that is.
    network {
      port "check" {}
    }

    # Keep this name short: the Task API's socket path has little room.
    task "watch" {
      driver = var.driver
      user   = local.raw ? "" : "nobody"

      config {
        command = var.binary
        args = concat([
          "watch",
          "-node-id=$${node.unique.id}",
          "-node-name=$${node.unique.name}",
          "-consul-address=${var.consul_address}",
          "-http-address=127.0.0.1:${var.http_port}",
          "-check-address=127.0.0.1:$${NOMAD_PORT_check}",
        ], local.raw ? ["-user=nobody"] : [], var.flags)
      }

      identity {
        env = true
      }

      # Nomad logs in to Consul with this, and sets CONSUL_HTTP_TOKEN.
      dynamic "identity" {
        for_each = var.consul_identity ? ["consul_default"] : []
        content {
          name = identity.value
          aud  = ["consul.io"]
          ttl  = "1h"
        }
      }

      env {
        NOMAD_ALLOC_DIR        = local.alloc_dir
        NOMAD_ADDR             = "unix://${local.secrets_dir}/api.sock"
        CONSUL_HTTP_TOKEN_FILE = var.consul_token ? "${local.secrets_dir}/variable_consul_token" : ""
        CONSUL_HTTP_SSL        = var.consul_tls
        CONSUL_CACERT          = var.consul_tls ? "${local.secrets_dir}/variable_consul_ca" : ""
        CONSUL_CLIENT_CERT     = var.consul_tls ? "${local.secrets_dir}/variable_consul_cert" : ""
        CONSUL_CLIENT_KEY      = var.consul_tls ? "${local.secrets_dir}/variable_consul_key" : ""
        CONSUL_TLS_SERVER_NAME = var.consul_tls ? var.consul_tls_server_name : ""
      }

      # The watcher reads these files again when a call fails, so a rotation
      # needs no restart. The prefix keeps them clear of secrets/consul_token, which
      # Nomad writes for a task that has a Consul identity.
      dynamic "template" {
        for_each = local.secrets
        content {
          data        = "{{ with nomadVar \"nomad/jobs/nomad-vip\" }}{{ .${template.value} }}{{ end }}"
          destination = "secrets/variable_${template.value}"
          change_mode = "noop"
          perms       = "400"
          uid         = var.nobody_uid
        }
      }

      # /v1/health fails only if the watcher itself hangs, not when Nomad or
      # Consul is down. On the group, a service would make the allocation fail
      # when its agent restarts with no server in reach.
      service {
        name     = "nomad-vip"
        provider = "nomad"
        address  = "127.0.0.1"
        port     = "check"

        check {
          type     = "http"
          path     = "/v1/health"
          interval = "5s"
          timeout  = "3s"

          check_restart {
            limit = 3
            grace = "5s"
          }
        }
      }

      # A watcher takes up to 2 s to hand its keys in Consul to its successor.
      kill_timeout = "3s"

      resources {
        cpu    = 200
        memory = 192
      }
    }

    # Gives the watcher the plugin's own list of VIPs, and lets it steer. Without
    # it the list comes through the servers, 5 to 10 seconds late.
    dynamic "task" {
      for_each = var.require_plugin ? ["vip"] : []
      labels   = [task.value]
      content {
        driver = "vip"
        lifecycle {
          hook    = "prestart"
          sidecar = true
        }
        config {
          share = true
        }
        resources {
          cpu    = 10
          memory = 10
        }
      }
    }
  }
}
