# A client whose watcher gets its Consul token or certificates from a Nomad
# variable (the job's consul_token and consul_tls).

client {
  enabled = true

  # By default Nomad kills a task whose template has failed to reach a server
  # twelve times in a row, and the holder key would expire in a long outage.
  # This applies to the templates of every job on the node.
  template {
    nomad_retry {
      attempts    = 0
      max_backoff = "10s"
    }
  }
}

plugin "nomad-vip" {}
