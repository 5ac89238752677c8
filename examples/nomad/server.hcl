server {
  enabled = true

  # A following service job leaves a dead holder only once Nomad calls that
  # node down. If the node was also the leader, the new leader gives every
  # client this long to check in, and the default is five minutes.
  #
  # The cost: a healthy client that needs more than 30 s to find the new leader
  # is called down too, and its allocations are replaced. That is a risk with
  # thousands of clients or a slow network, and it delays nothing else. Do not go
  # lower: a client may leave 20 s between two heartbeats.
  failover_heartbeat_ttl = "30s"
}

# As in client.hcl. Nomad 1.9 and earlier refuse this block, so leave it out there.
rpc {
  keep_alive_interval      = "3s"
  connection_write_timeout = "5s"
}
