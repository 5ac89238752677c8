# What the test adds to the examples. The chroot and the cgroups are Nomad's defaults.

data_dir             = "/opt/nomad/data"
disable_update_check = true

advertise {
  http = "192.0.2.21"
  rpc  = "192.0.2.21"
  serf = "192.0.2.21"
}

# Measuring each task every second would keep an emulated processor busy.
telemetry {
  collection_interval = "10m"
}

acl {
  enabled = true
}

consul {
  auto_advertise   = false
  server_auto_join = false
  client_auto_join = false
}

server {
  bootstrap_expect = 1

  # An emulated machine can stall for longer than the default allows.
  heartbeat_grace = "2m"
}

client {
  network_interface = "eth0"
  cpu_total_compute = 20000
  cni_path          = "/usr/lib/cni"

  options = {
    "fingerprint.denylist" = "env_aws,env_gce,env_azure,env_digitalocean"
    "driver.allowlist"     = "docker,exec,vip"
  }
}
