# A client whose VIPs are declared by hand.

client {
  enabled = true
}

# The label must be the file's name in plugin_dir.
plugin "nomad-vip" {
  config {
    vips = ["web=192.0.2.100"]

    # An address that a killed keepalived has left behind is not held.
    require_keepalived = true
  }
}
