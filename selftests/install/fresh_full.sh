#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# A stranger's first hour: a clone on a Debian 12 that has only git and make.
# FRESH_TESTS='WORD...' runs only those tests there.
# timeout: 5400
. "$(dirname "$0")/../tap.sh"
. "$top/selftests/install/tree.sh"

# The working tree as it is, committed or not.
snapshot() {
	export GIT_DIR="$given/ptmod.git"
	git init -q --bare && git --work-tree="$top" add -A &&
		git --work-tree="$top" -c user.name=test -c user.email=test@localhost commit -qm Snapshot
}

check "a repository to clone" snapshot
echo "${FRESH_TESTS-}" >"$given/tests"
in_new_tree fresh.sh git,make
done_testing
