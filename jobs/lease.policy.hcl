# The Nomad ACL policy for a job whose `run` has a lease. Put the job's name in
# place of "redis", here and in the command, and its namespace in place of "default".
#
#   nomad acl policy apply -namespace default -job redis redis-lease jobs/lease.policy.hcl
#
# The lease is the variable nomad-vip/leases/JOB/VIP/TASK. If the job has other
# tasks, add -group and -task to keep it from them.

namespace "default" {
  variables {
    path "nomad-vip/leases/redis/*" {
      capabilities = ["read", "write"]
    }
  }
}
