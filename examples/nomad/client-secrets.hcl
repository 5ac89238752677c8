# A client whose watcher gets its Consul token or certificates from a Nomad
# variable (the job's consul_token and consul_tls). See docs/security.md.

client {
  enabled = true

  # Nomad kills a task whose template runs out of retries, as it may in a long
  # outage of the servers. This never gives up, and notices their return within
  # 10 s. It applies to the templates of every job on the node.
  template {
    nomad_retry {
      attempts    = 0
      max_backoff = "10s"
    }
  }
}

plugin "nomad-vip" {}
