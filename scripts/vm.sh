#!/bin/sh
# Makes the Debian machine that `make vm` boots: a disk, a kernel and an initrd in
# .tools/vm. It needs root, and does nothing if they were made from the same inputs.
# The machine has nothing of nomad-vip or Nomad on it: the test installs those.
set -eu
umask 022
cd "$(dirname "$0")/.."
out=.tools/vm

# Without apparmor, Debian's Docker starts no container.
packages=systemd-sysv,udev,dbus,kmod,procps,iproute2,iptables,curl,jq,busybox-static,linux-image-cloud-amd64
packages=$packages,keepalived,haproxy,docker.io,apparmor,containernetworking-plugins

inputs=$(find scripts/vm.sh e2e/vm/base -type f | LC_ALL=C sort | xargs cat | sha256sum)
[ "$inputs" != "$(cat $out/inputs 2>/dev/null)" ] || exit 0

# The release and the mirror are those that this machine takes its own packages from.
# shellcheck disable=SC1091
release=$(. /etc/os-release && echo "$VERSION_CODENAME")
# shellcheck disable=SC2016
mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Origin: Debian' "Codename: $release" | head -n 1)
[ -n "$mirror" ] || { echo "apt knows no Debian mirror for $release: run apt-get update, on Debian" >&2 && exit 1; }

echo "Making a Debian $release machine in $out"
mkdir -p $out
rm -f $out/inputs $out/disk.img
root=$(mktemp -d)
trap 'rm -rf --one-file-system "$root"' EXIT
chmod 755 "$root"
# In namespaces of its own, debootstrap can leave no mount or process behind.
unshare --mount --pid --fork --kill-child \
	debootstrap --variant=minbase --include=$packages "$release" "$root" "$mirror" >$out/debootstrap.log 2>&1 ||
	{ tail -n 20 $out/debootstrap.log >&2 && exit 1; }

# The machine keeps none of this one's settings.
rm -f "$root"/var/cache/apt/archives/*.deb "$root"/var/lib/apt/lists/*_* "$root/etc/apt/sources.list"
: >"$root/etc/resolv.conf"
echo n1 >"$root/etc/hostname"
echo '127.0.0.1 localhost n1' >"$root/etc/hosts"
cp -R e2e/vm/base/. "$root"
chroot "$root" systemctl --quiet enable test-shell
chroot "$root" systemctl --quiet disable haproxy

cp "$root"/boot/vmlinuz-* $out/vmlinuz
cp "$root"/boot/initrd.img-* $out/initrd
mkfs.ext4 -q -d "$root" $out/disk.img 8G
echo "$inputs" >$out/inputs
