# A client on a host that runs keepalived. The plugin reads the VIPs from
# /etc/keepalived/keepalived.conf, and keeps up as that changes.

client {
  enabled = true
}

# The label must be the file's name in plugin_dir.
plugin "nomad-vip" {}

# For standby jobs. Without it Nomad 1.11 samples no task's resource usage, and
# the watcher cannot tell a task that serves from one that will never start
# while the servers' copy of its state is stale.
telemetry {
  publish_allocation_metrics = true
}
