# The Nomad ACL policy for whoever runs `nomad-vip move`.
#
#   nomad acl policy apply nomad-vip-move jobs/move.policy.hcl

node {
  policy = "read"
}

# The namespace is the watcher's. The watchers read the requests from this variable,
# and need no rule for that as long as their group is named "watcher".
namespace "default" {
  variables {
    path "nomad/jobs/nomad-vip/watcher" {
      capabilities = ["read", "write"]
    }

    # To see the result at once. Without this `move` waits up to 10 s for it.
    path "nomad/jobs/nomad-vip/reports/*" {
      capabilities = ["read", "list"]
    }

    # For `move -force` alone, and in the job's namespace. It lets the token discard writes.
    # path "nomad-vip/leases/*" {
    #   capabilities = ["read", "write"]
    # }
  }
}
