server               = true
bootstrap_expect     = 1
data_dir             = "/opt/consul"
bind_addr            = "192.0.2.21"
disable_update_check = true
disable_coordinates  = true
ports { dns = -1 }
performance { raft_multiplier = 1 }
