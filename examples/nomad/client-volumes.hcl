# The host volumes of run-redis.nomad.hcl and run-postgres.nomad.hcl. Keep the one
# that you use, and make its directory before the agent starts:
#
#   install -d -o redis /opt/redis
#   install -d -o postgres /opt/postgres

client {
  host_volume "redis" {
    path = "/opt/redis"
  }

  host_volume "postgres" {
    path = "/opt/postgres"
  }
}
