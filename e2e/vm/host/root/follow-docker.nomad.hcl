job "follow-docker" {
  # The peer is no Nomad node, so the job has nowhere to go when the VIP leaves.
  meta {
    vip_follow = "strict"
  }

  constraint {
    attribute = "${attr.vip.held}"
    value     = "true"
  }

  group "server" {
    network {
      port "http" {
        static = 82
      }
    }

    task "server" {
      driver = "docker"

      config {
        image        = "server:1"
        network_mode = "host"
      }

      resources {
        cpu    = 50
        memory = 64
      }
    }
  }
}
