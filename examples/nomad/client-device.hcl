# A client that also offers each VIP as a device. The same binary is in
# plugin_dir under both names, and both take the same config.

client {
  enabled = true
}

plugin "nomad-vip" {}

plugin "nomad-vip-device" {}
