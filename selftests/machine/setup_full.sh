#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# An installed ptmod-vm, run without root on an empty cache, and killed while it sets up.
# shellcheck source=selftests/tap.sh
. "$(dirname "$0")/../tap.sh"

env -u MAKEFLAGS -u MAKELEVEL make -s -C "$top" install PREFIX="$tmp/usr" >/dev/null ||
	bail_out "make install failed"
mkdir "$tmp/home"
cd "$tmp/home" || exit
seq 1000 >text
unprivileged=''
if [ "$(id -u)" = 0 ]; then
	unprivileged='setpriv --reuid 65534 --regid 65534 --clear-groups'
	chmod 755 "$tmp"
	chown -R 65534:65534 .
fi
unset PTMOD_CACHE XDG_CACHE_HOME PTMOD_BUILD
HOME=$PWD PATH=$tmp/usr/bin:/usr/bin:/bin

# In a session of its own, so that one signal reaches all that it starts.
# shellcheck disable=SC2086
$unprivileged setsid ptmod-vm -- true 2>"$tmp/first" &
first=$!
at_exit "kill -s KILL -- -$first 2>/dev/null"
until [ -d .cache/ptmod/qemu/debs ] || ! kill -0 "$first" 2>/dev/null; do
	sleep 0.1
done
check "set-up is killed as it fetches QEMU" kill -s KILL -- "-$first"
wait "$first"
like "it had said what it does" "$(cat "$tmp/first")" 'unpacking QEMU'

# shellcheck disable=SC2086
run $unprivileged ptmod-vm -- ptdump record -- gzip text
is "the next run records" "$status" 0 || diag_file "$tmp/err"
unlike "it keeps what was complete" "$(cat "$tmp/err")" 'lists of Debian trixie'
like "the recording decodes on the host" "$(ptdump stat --json trace.ptm)" '"gaps": ?0'
is "and belongs to the user" "$(stat -c %u trace.ptm)" "$(stat -c %u .)"

# shellcheck disable=SC2086
run $unprivileged ptmod-vm -c 'command -v ptdump'
is "the third has nothing to set up" "$(cat "$tmp/err")" ""
is "and the installed ptdump" "$(cat "$tmp/out")" "$tmp/usr/bin/ptdump"
done_testing
