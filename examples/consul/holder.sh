#!/bin/sh
# A handler for a Consul watch. It runs at the start and on every change:
#
#   consul watch -type=key -key=nomad-vip/web/holder examples/consul/holder.sh
#
# Consul gives it the key as JSON with the value in base64, or null if there is
# no key. A restarted watcher rewrites the key, so a name can come twice in a row.
set -eu
holder=$(sed -n 's/.*"Value": *"\([^"]*\)".*/\1/p' | base64 -d)

# Your action goes here.
if [ -n "$holder" ]; then
	printf 'holder: %s\n' "$holder"
else
	echo "no holder"
fi
