#!/bin/sh
# Writes the zip, the deb and the rpm of one binary to dist/. `make dist` runs it.
#
#   dist.sh BINARY VERSION GOARCH
set -eu
umask 022
checkout=$(pwd)
export VERSION="$2" GOARCH="$3"
out=$checkout/dist/nomad-vip_${VERSION}_linux_$GOARCH
stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT

DESTDIR=$stage PREFIX='' PLUGIN_DIR='' packaging/install.sh "$1" >/dev/null
cp packaging/postinst packaging/prerm packaging/postrm "$stage"
cd "$stage"
for format in deb rpm; do
	"$checkout/.tools/bin/nfpm" package --config "$checkout/packaging/nfpm.yaml" --target "$out.$format" >/dev/null
done

cd usr/local/share/nomad-vip
cp "$stage/usr/local/bin/nomad-vip" "$checkout/packaging/install.sh" .
# These tell uninstall.sh where an installation is, and the zip is none.
rm packaging/prefix packaging/plugin-dirs
zip -qrX "$out.zip" .
