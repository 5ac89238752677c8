#!/bin/sh
# Fills bin/releases/COMMIT with what e2e/upgrade_test.go upgrades from: that commit's
# files, in which `make dist` has run. One that is there already is kept.
set -eu
checkout=$(pwd)
unset MAKEFLAGS
for commit in dff229b 53507d4; do
	release=$checkout/bin/releases/$commit
	[ ! -d "$release" ] || continue
	if ! git cat-file -e "$commit^{commit}" 2>/dev/null; then
		echo "The upgrade scenarios build commit $commit, which this checkout lacks. Use a full clone, or run \`git fetch --unshallow\`." >&2
		exit 1
	fi
	rm -rf "$release.new"
	mkdir -p "$release.new"
	git archive "$commit" | tar -x -C "$release.new"
	ln -s "$checkout/.tools" "$release.new/.tools"
	# The version sorts before that of the packages in bin/origins.
	make -s -C "$release.new" dist ARCHES="$(go env GOARCH)" VERSION="0.0.0-dev+0.g$commit"
	mv "$release.new" "$release"
done
