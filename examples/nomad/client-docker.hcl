# Add this on candidates that run Docker standbys.

plugin "docker" {
  config {
    # Nomad would remove a standby's image three minutes after its task ends,
    # and the next takeover would wait for a pull. Prune images yourself.
    gc {
      image = false
    }
  }
}
