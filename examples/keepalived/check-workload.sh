#!/bin/sh
# check-workload.sh ADDRESS COMMAND [ARGUMENT...]
#
# Runs the command on the host that holds the address, and passes on the others,
# where the workload is not meant to run.

# By address, since the script's user may not be allowed to read keepalived.conf.
/usr/local/bin/nomad-vip check -vip "$1" || exit 0
shift
exec "$@"
