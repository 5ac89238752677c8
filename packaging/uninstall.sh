#!/bin/sh
# Removes what install.sh has put in place, wherever that was. It stops nothing.
# Run the installed copy, PREFIX/share/nomad-vip/packaging/uninstall.sh.
set -eu
share=$(cd "$(dirname "$0")/.." && pwd)
prefix=$(cat "$share/packaging/prefix" 2>/dev/null) || true
root=${share%"$prefix/share/nomad-vip"}
if [ "$root" = "$share" ] || [ ! -f "$share/packaging/prefix" ]; then
	echo "$share is not an installation: run PREFIX/share/nomad-vip/packaging/uninstall.sh" >&2
	exit 1
fi

set --
while IFS= read -r dir; do set -- "$@" "$dir"; done <"$share/packaging/plugin-dirs"
DPKG_ROOT=$root sh "$share/packaging/prerm" remove "$prefix/bin/nomad-vip" "$@"

rm -f "$root$prefix/bin/nomad-vip" "$root$prefix/lib/systemd/system/nomad-vip.service" "$root$prefix/lib/tmpfiles.d/nomad-vip.conf" \
	"$root$prefix/share/man/man1/nomad-vip.1"
rm -r "$share"
echo "Removed $root$prefix/bin/nomad-vip, its links and $share."
