# The Nomad ACL policy for the watcher's workload identity.
#
#   nomad acl policy apply -namespace default -job nomad-vip nomad-vip jobs/watcher.policy.hcl

# To read this node and its allocations, and to find where a job can go.
node {
  policy = "read"
}

# To read those allocations' jobs, and to stop or restart them. A rule for one
# namespace replaces this rule there, so give such a rule both capabilities.
namespace "*" {
  capabilities = ["read-job", "alloc-lifecycle"]

  # To write its host's report and read the others', in its own namespace. Without
  # this the reports travel only as node attributes, 5 to 10 s late.
  variables {
    path "nomad/jobs/nomad-vip/reports/*" {
      capabilities = ["read", "list", "write", "destroy"]
    }
  }
}
