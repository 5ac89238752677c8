# The recommended config for a client on a host that runs keepalived. The plugin reads
# the VIPs from /etc/keepalived/keepalived.conf, and keeps up as that changes.

# The label must be the file's name in plugin_dir.
plugin "nomad-vip" {
  config {
    # This turns steering on. Jobs that only follow the VIP do not need it.
    # track_dir = "/run/nomad-vip/track"
  }
}

client {
  enabled = true

  # By default Nomad kills a task whose template has had no answer from Nomad or Consul
  # for five minutes, on every host at once. With 0 it keeps trying, and the last file
  # stays. This applies to every job on the node.
  template {
    nomad_retry {
      attempts    = 0
      max_backoff = "10s"
    }
    consul_retry {
      attempts    = 0
      max_backoff = "10s"
    }
  }
}

# When a server loses power, an agent waits on its connection for up to 40 s. It then hears
# of no new allocation, and its jobs lose their leases. This cuts the wait to 8 s, for a
# ping every 3 s. Nomad 1.9 and earlier refuse this block, so leave it out there.
rpc {
  keep_alive_interval      = "3s"
  connection_write_timeout = "5s"
}
