# A client on a host that runs keepalived. The plugin reads the VIPs from
# /etc/keepalived/keepalived.conf, and keeps up as that changes.

client {
  enabled = true
}

# The label must be the file's name in plugin_dir.
plugin "nomad-vip" {}
