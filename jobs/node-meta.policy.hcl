# What `watch -node-meta` needs besides watcher.policy.hcl. It also lets the
# holder drain and purge any node, which is why it is a policy of its own.
#
#   nomad acl policy apply -namespace default -job nomad-vip nomad-vip-meta jobs/node-meta.policy.hcl

node {
  policy = "write"
}
