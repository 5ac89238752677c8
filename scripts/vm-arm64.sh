#!/bin/sh
# Runs the unit tests as arm64 programs, under qemu-user. Some of them start their own
# binary again, so the kernel has to know the emulator. It is told in a user namespace,
# which changes nothing for the rest of this machine and needs Linux 6.7 or later.
#
#   vm-arm64.sh PACKAGE...
set -eu
if [ "$1" != --inside ]; then
	CGO_ENABLED=0 GOARCH=arm64 exec go test -count=1 -exec "unshare --map-root-user --mount '$(realpath "$0")' --inside" "$@"
fi
shift
mount -t binfmt_misc binfmt_misc /proc/sys/fs/binfmt_misc
# An ELF file whose machine, at byte 18, is AArch64.
printf '%s\n' ':arm64:M:18:\xb7\x00::/usr/bin/qemu-aarch64:' >/proc/sys/fs/binfmt_misc/register
exec "$@"
