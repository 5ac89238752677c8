# The Consul ACL policy for the watcher's token.
#
#   consul acl policy create -name nomad-vip -rules @jobs/consul.policy.hcl

key_prefix "nomad-vip/" {
  policy = "write"
}

# The prefix is of Consul node names. Narrow it if your VIP hosts share one.
session_prefix "" {
  policy = "write"
}
