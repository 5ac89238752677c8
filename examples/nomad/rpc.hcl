# Add this to every client and server, if your Nomad knows the block: 1.11 does,
# and 1.9 does not.
#
# When a server loses power, each agent that was connected to it waits on that
# connection for up to 40 s. Meanwhile such a client hears of no new allocation,
# and can be called down. This cuts the wait to 8 s.
#
# The cost: a ping on each connection every 3 s, and a new connection whenever
# an agent takes over 5 s to answer one.

rpc {
  keep_alive_interval      = "3s"
  connection_write_timeout = "5s"
}
