#!/bin/sh
# Fails only when Nomad says that this node is draining or ineligible. Anything
# else that goes wrong here would go wrong on every host, and leave the VIP on none.

# The NOMAD_* variables, NOMAD_TOKEN among them, one NAME=VALUE a line. Without
# `command` the shell would exit on a missing or malformed file.
set -a
# shellcheck source=/dev/null
command . /etc/keepalived/nomad.env

/usr/local/bin/nomad-vip check -eligible
[ $? -ne 2 ]
