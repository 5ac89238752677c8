#!/bin/sh
# Installs nomad-vip, or replaces one that is running. It starts and stops nothing.
#
#   PREFIX      /usr/local               for bin, lib/systemd, lib/tmpfiles.d, share/man and share/nomad-vip
#   PLUGIN_DIR  /opt/nomad/data/plugins  Nomad's plugin_dir
#   DESTDIR                              a root to put all of it under
#
# In the zip it lies beside the binary. `make install` names the binary instead,
# and runs it in the checkout.
set -eu
umask 022
built=${1:-nomad-vip}
: "${PREFIX:=/usr/local}" "${PLUGIN_DIR:=/opt/nomad/data/plugins}"
DESTDIR=${DESTDIR:+$(realpath -m "$DESTDIR")}
[ $# -gt 0 ] || cd "$(dirname "$0")"
for dir in "$PREFIX" "$PLUGIN_DIR"; do
	[ -z "${dir##/*}" ] || { echo "\"$dir\" is relative: give an absolute path" >&2 && exit 1; }
done
PREFIX=$(realpath -ms "$PREFIX") && PREFIX=${PREFIX%/}
binary=$PREFIX/bin/nomad-vip
share=$DESTDIR$PREFIX/share/nomad-vip
units=$DESTDIR$PREFIX/lib/systemd/system
mkdir -p "$DESTDIR$PREFIX/bin" "$DESTDIR$PLUGIN_DIR" "$share/packaging" "$units"

# By a rename, since the old file may be running and Nomad may launch it at any moment.
install -m 755 "$built" "$DESTDIR$binary.new"
mv -f "$DESTDIR$binary.new" "$DESTDIR$binary"
ln -sf "$binary" "$DESTDIR$PLUGIN_DIR/nomad-vip"
ln -sf "$binary" "$DESTDIR$PLUGIN_DIR/nomad-vip-device"

cp -R LICENSE README.md CHANGELOG.md docs examples jobs "$share"
cp packaging/uninstall.sh packaging/postinst packaging/prerm packaging/tmpfiles.conf packaging/nomad-vip.1 "$share/packaging"
# For uninstall.sh, which must also find the links of an earlier installation.
printf '%s\n' "$PREFIX" >"$share/packaging/prefix"
grep -qsxF "$PLUGIN_DIR" "$share/packaging/plugin-dirs" || printf '%s\n' "$PLUGIN_DIR" >>"$share/packaging/plugin-dirs"
chmod -R a+rX "$share"
sed "s|/usr/local/bin/nomad-vip|$binary|" examples/systemd/nomad-vip.service >"$units/nomad-vip.service"

install -D -m 644 packaging/nomad-vip.1 "$DESTDIR$PREFIX/share/man/man1/nomad-vip.1"
install -D -m 644 packaging/tmpfiles.conf "$DESTDIR$PREFIX/lib/tmpfiles.d/nomad-vip.conf"
case $PREFIX in
/usr | /usr/local) ;;
*) echo "systemd does not read $PREFIX/lib/tmpfiles.d. For steering, link nomad-vip.conf there into /etc/tmpfiles.d." ;;
esac
[ -n "$DESTDIR" ] || sh packaging/postinst || echo "Steering needs /run/nomad-vip/track: make it as root." >&2

echo "Installed $DESTDIR$binary, with links in $DESTDIR$PLUGIN_DIR. The jobs, examples and manual are in $share."
