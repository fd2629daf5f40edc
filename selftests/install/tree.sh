# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=sh disable=SC2154
# Runs a test inside a freshly bootstrapped Debian 12.

# shellcheck source=userspace/ptmod-vm/setup.d/debian.sh
. "$top/userspace/ptmod-vm/setup.d/debian.sh"

given=$tmp/given
mkdir "$given"
chmod 755 "$tmp"

# in_new_tree TEST PACKAGES: the tree is minimal but for these packages, and has the folder $given
# as /given. What inside/TEST prints there is added to our own checks. The tree's own /proc is made
# writable, as on a real machine: record --mem writes to /proc/PID/mem.
in_new_tree() {
	mirror=${PTMOD_MIRROR:-$(host_mirror '')} security=$(host_mirror -security)
	[ -n "$mirror" ] || bail_out "apt knows no Debian mirror: set PTMOD_MIRROR to the URL of one"
	cp "$top/selftests/tap.sh" "$top/selftests/install/example.c" \
		"$top/selftests/install/inside/$1" "$given"
	: >"$tmp/verdicts"
	# shellcheck disable=SC2016
	check "a new Debian 12 tree" mmdebstrap --variant=minbase --format=null ${2:+"--include=$2"} \
		--dpkgopt=force-unsafe-io --customize-hook="copy-in $given /" \
		--customize-hook='mount -o remount,rw "$1/proc"' \
		--customize-hook='chroot "$1" env -i HOME=/root PATH=/usr/local/bin:/usr/sbin:/usr/bin \
			PTMOD_TIME_FACTOR="${PTMOD_TIME_FACTOR-}" http_proxy="${http_proxy-}" \
			sh -c "sh /given/'"$1"' >/verdicts 2>&1 || :"' \
		--customize-hook="download /verdicts $tmp/verdicts" bookworm /dev/null \
		"deb $mirror bookworm main" ${security:+"deb $security bookworm-security main"}
	while IFS= read -r line; do
		case $line in
		'ok '*) pass "${line#* - }" ;;
		'not ok '*) fail "${line#* - }" ;;
		*) diag "$line" ;;
		esac
	done <"$tmp/verdicts"
	like "the test in the tree ran to its end" "$(tail -n 1 "$tmp/verdicts")" '^1\.\.[1-9]'
}
