# A job that asks for the VIP as a device, and so has it to itself: no second
# task that asks is placed. It needs examples/nomad/client-device.hcl.

job "web-device" {
  type = "service"

  group "web-device" {
    # Host networking, a static port and a wildcard bind: the task then answers
    # on every address of the node, the VIP included.
    network {
      port "http" {
        static = 8083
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

        # The task gets the address in VIP_WEB_ADDRESS.
        device "keepalived/vip/web" {}
      }
    }
  }
}
