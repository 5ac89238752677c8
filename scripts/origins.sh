#!/bin/sh
# Fills bin/origins with what the scenarios of the packages install: a clone of this tree,
# made from a git URL and with no tags, in which `make build dist` has run.
# It runs outside the lab, which is root's and has no network.
set -eu
checkout=$(pwd)
origins=$checkout/bin/origins
rm -rf "$origins"
mkdir -p "$origins"

# The tree as it is now, committed or not, and whether or not it has a .git.
unset GIT_DIR GIT_INDEX_FILE GIT_WORK_TREE MAKEFLAGS VERSION
export GIT_CONFIG_GLOBAL=/dev/null
snapshot() { git --git-dir="$origins/nomad-vip.git" --work-tree="$checkout" -c user.name=lab -c user.email=lab@example.invalid "$@"; }
git init -q --bare -b main "$origins/nomad-vip.git"
snapshot add -A
snapshot commit -q -m snapshot

git clone -q "file://$origins/nomad-vip.git" "$origins/clone"
ln -s "$checkout/.tools" "$origins/clone/.tools"
make -s -C "$origins/clone" build dist ARCHES="$(go env GOARCH)"
