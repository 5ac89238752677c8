# A job that follows node meta, for a cluster whose agents cannot be restarted
# even once to load the plugin. Apply jobs/node-meta.policy.hcl too, and give
# the watcher the VIPs:
#
#   nomad job run -var require_plugin=false \
#     -var 'flags=["-node-meta", "-vip=web=192.0.2.100", "-require-keepalived"]' jobs/watcher.nomad.hcl

job "web-meta" {
  type = "service"

  constraint {
    attribute = "${meta.vip.held}"
    value     = "true"
  }

  group "web-meta" {
    # Host networking, a static port and a wildcard bind: the task then answers
    # on every address of the node, the VIP included.
    network {
      port "http" {
        static = 8084
      }
    }

    task "httpd" {
      driver = "exec"

      config {
        command = "/bin/busybox"
        args    = ["httpd", "-f", "-p", "${NOMAD_PORT_http}", "-h", "${NOMAD_TASK_DIR}"]
      }

      template {
        data        = "{{ env \"node.unique.name\" }}"
        destination = "local/index.html"
      }

      # As process 1 of its container busybox ignores gentler signals, and the
      # replacement is not started until this task has ended.
      kill_signal = "SIGKILL"

      resources {
        cpu    = 20
        memory = 192
      }
    }
  }
}
