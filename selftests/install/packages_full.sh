#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# make deb, and the packages on a clean Debian 12.
# timeout: 2400
. "$(dirname "$0")/../tap.sh"
. "$top/selftests/install/tree.sh"

grep -qx VERSION_CODENAME=bookworm /etc/os-release || skip_all "builds packages for Debian 12"

env -u MAKEFLAGS make -C "$top" B="${build#"$top"/}" NO_SETUP=1 JOBS=1 deb >"$tmp/log" 2>&1 ||
	bail_out "make deb failed: $(tail -n 30 "$tmp/log")"
rm "$build"/deb/*-dbgsym_*
cp "$build"/deb/*.deb "$given"
is "there are five packages" "$(cd "$given" && printf '%s\n' *.deb | cut -d _ -f 1 | xargs)" \
	'libptmod-dev libptmod0 ptmod-dkms ptmod-vm ptmod'
check "lintian finds no error" lintian --allow-root --fail-on error \
	--suppress-tags bogus-mail-host,bogus-mail-host-in-debian-changelog "$given"/*.deb
in_new_tree packages.sh
done_testing
