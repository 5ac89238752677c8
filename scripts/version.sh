#!/bin/sh
# Prints the version to stamp: the argument if there is one, else the tree's own.
# Nomad, dpkg and rpm all accept it.
#
#   on the tag v1.2.0    1.2.0
#   3 commits after it   1.2.0+3.g1a2b3c4
#   with no tag          0.0.0-dev+57.g1a2b3c4
#   with no .git         0.0.0-dev
set -eu
cd "$(dirname "$0")/.."

number='(0|[1-9][0-9]*)'
word="($number|[0-9]*[A-Za-z-][0-9A-Za-z-]*)"
semver="v?$number\.$number\.$number(-$word(\.$word)*)?(\+[0-9A-Za-z]+(\.[0-9A-Za-z]+)*)?"

describe() {
	# Without .git here, git would describe whatever repository the tree lies in.
	if [ ! -e .git ] || ! commit=$(git rev-parse -q --short --verify HEAD); then
		echo 0.0.0-dev
	elif tag=$(git describe --tags --abbrev=0 --match 'v[0-9]*.*.*' --exclude '*+*' 2>/dev/null) && echo "$tag" | grep -Eqx "$semver"; then
		since=$(git rev-list --count "$tag..HEAD")
		[ "$since" = 0 ] && echo "$tag" || echo "$tag+$since.g$commit"
	else
		echo "0.0.0-dev+$(git rev-list --count HEAD).g$commit"
	fi
}

version=${1:-$(describe)}
if ! echo "$version" | grep -Eqx "$semver"; then
	echo "\"$version\" is not a semantic version: write VERSION=1.2.0 or VERSION=1.2.0-rc.1" >&2
	exit 1
fi
echo "${version#v}"
