# A client that steers the VIPs, with examples/keepalived/steering.conf.

client {
  enabled = true
}

plugin "nomad-vip" {
  config {
    # One file for each VIP, named after it, which keepalived tracks.
    track_dir = "/run/nomad-vip/track"

    # Whose jobs may steer. The watcher's namespace must be among them.
    steer_namespaces = ["default"]
  }
}
