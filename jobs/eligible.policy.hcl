# The Nomad ACL policy for the token of `nomad-vip check -eligible`.
#
#   nomad acl policy apply nomad-vip-eligible jobs/eligible.policy.hcl
#   nomad acl token create -name keepalived -policy nomad-vip-eligible

# With this alone the node is looked up by the host's name. Where the two names
# differ, add agent { policy = "read" }, so that the agent can be asked.
node {
  policy = "read"
}
