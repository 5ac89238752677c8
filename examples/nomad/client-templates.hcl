# Add this on candidates whose jobs have templates that read from Nomad or Consul.
# By default Nomad gives up after five minutes without an answer and kills the
# task, on every host at once. With 0 it keeps trying, and the last file stays.

client {
  template {
    nomad_retry {
      attempts = 0
    }
    consul_retry {
      attempts = 0
    }
  }
}
