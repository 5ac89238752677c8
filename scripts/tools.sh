#!/bin/sh
# Gets what the tests and the packages need, and says what it installs.
#
#   tools.sh lab          Debian's packages, and Nomad and Consul in .tools/bin
#   tools.sh bench        Pacemaker, which the benchmarks compare with
#   tools.sh lint         golangci-lint in .tools/bin
#   tools.sh nfpm         nfpm in .tools/bin
#   tools.sh prometheus   prometheus and promtool in .tools/bin
#   tools.sh nomad X.Y.Z  that Nomad, in .tools/nomad-X.Y.Z/bin
#   tools.sh apt PATH:PACKAGE...
set -eu
tools=$(cd "$(dirname "$0")/.." && pwd)/.tools
mkdir -p "$tools/bin"

nomad_version=1.11.3
consul_version=1.7.3
lint_version=2.12.2
nfpm_version=2.48.0

sudo=
[ "$(id -u)" = 0 ] || sudo=sudo

# Installs each PACKAGE whose PATH is missing. SYSTEMD_OFFLINE has systemctl start nothing.
apt() {
	missing=
	for pair; do
		[ -e "${pair%%:*}" ] || missing="$missing ${pair#*:}"
	done
	[ -n "$missing" ] || return 0
	echo "Installing from apt, which needs root:$missing"
	echo "Their services are not started now, but Debian may start them at the next boot. The lab does not use those."
	$sudo apt-get update -qq
	# shellcheck disable=SC2086
	$sudo env DEBIAN_FRONTEND=noninteractive SYSTEMD_OFFLINE=1 apt-get install -qq -y --no-install-recommends $missing >/dev/null
}

# Puts release $2 of the program $1 in .tools/$1-$2/bin.
fetch() {
	dir=$tools/$1-$2
	[ ! -x "$dir/bin/$1" ] || return 0
	if [ "$1" = nfpm ]; then
		echo "Building $1 $2 into $dir"
		GOBIN=$dir/bin go install "github.com/goreleaser/nfpm/v2/cmd/nfpm@v$2"
	elif command -v micromamba >/dev/null; then
		echo "Installing $1 $2 from conda-forge into $dir"
		micromamba create -q -y -p "$dir" --override-channels -c conda-forge "$1=$2" >/dev/null
	elif [ "$1" = golangci-lint ]; then
		echo "Building $1 $2 into $dir"
		GOBIN=$dir/bin go install "github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v$2"
	else
		echo "Installing $1 $2 with hc-install into $dir"
		mkdir -p "$dir/bin"
		go run github.com/hashicorp/hc-install/cmd/hc-install@v0.10.0 install -version "$2" -path "$dir/bin" "$1"
	fi
}

fetch_and_link() {
	fetch "$1" "$2"
	ln -sf "../$1-$2/bin/$1" "$tools/bin/$1"
}

# Links .tools/bin/$1 to the program on PATH, or else to release $2.
from_path_or_fetch() {
	found=$(command -v "$1" || true)
	case $found in
	"") fetch_and_link "$1" "$2" ;;
	"$tools"/*) ;;
	*) ln -sf "$found" "$tools/bin/$1" ;;
	esac
}

# Unpacks Debian's Prometheus. Installing it would start a server on this machine.
prometheus() {
	[ ! -x "$tools/bin/promtool" ] || return 0
	echo "Unpacking Debian's prometheus into $tools/prometheus; updating apt's lists needs root"
	$sudo apt-get update -qq
	mkdir -p "$tools/prometheus"
	cd "$tools/prometheus"
	# After Debian 12, promtool is a package of its own.
	# shellcheck disable=SC2046
	apt-get download -qq prometheus $(apt-cache pkgnames promtool)
	for package in *.deb; do
		dpkg-deb -x "$package" .
		rm "$package"
	done
	ln -sf ../prometheus/usr/bin/prometheus ../prometheus/usr/bin/promtool "$tools/bin"
}

what=$1
shift
case $what in
lab)
	apt /usr/sbin/keepalived:keepalived /sbin/ip:iproute2 /usr/sbin/nft:nftables /usr/sbin/iptables:iptables \
		/bin/busybox:busybox /usr/sbin/haproxy:haproxy /usr/lib/cni/bridge:containernetworking-plugins \
		/usr/bin/redis-cli:redis-tools /usr/share/doc/postgresql:postgresql \
		/usr/bin/vde_switch:vde-switch /usr/bin/wirefilter:vde-wirefilter
	from_path_or_fetch nomad $nomad_version
	from_path_or_fetch consul $consul_version
	;;
bench)
	apt /usr/sbin/pacemakerd:pacemaker /usr/sbin/crm_resource:pacemaker-cli-utils /usr/sbin/corosync:corosync \
		/usr/lib/ocf/resource.d/heartbeat/IPaddr2:resource-agents
	;;
lint) fetch_and_link golangci-lint $lint_version ;;
nfpm) fetch_and_link nfpm $nfpm_version ;;
prometheus) prometheus ;;
nomad) fetch nomad "$1" ;;
apt) apt "$@" ;;
*)
	echo "usage: tools.sh lab | bench | lint | nfpm | prometheus | nomad VERSION | apt PATH:PACKAGE..." >&2
	exit 1
	;;
esac
