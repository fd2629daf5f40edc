#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# The other compiler and the other libipt: clang, with the 2.1 that Debian 13 has.
. "$(dirname "$0")/../tap.sh"

other=${build#"$top"/}/other-libipt
libipt=$("$top/userspace/ptmod-vm/setup" libipt) || bail_out "cannot fetch libipt 2.1"
libraries=$libipt/usr/lib/x86_64-linux-gnu

run env -u MAKEFLAGS -u PTMOD_BUILD make -C "$top" B="$other" CC=clang NO_SETUP=1 JOBS=1 \
	CPPFLAGS="-isystem $libipt/usr/include" LDFLAGS="-L$libraries -Wl,-rpath,$libraries" \
	T='lib/decode_ lib/stepper lib/timing cli/packets_suite' test
is "it builds, and the decoder's tests pass" "$status" 0 || diag "$(tail -n 60 "$tmp/out" "$tmp/err")"
diag "$(tail -n 1 "$tmp/out")"
like "the other libipt is newer" "$(cat "$libipt/usr/include/intel-pt.h")" \
	'LIBIPT_VERSION_MINOR[[:space:]]+[1-9]'
check "its headers were compiled" grep -qaF "$libipt/usr/include" "$top/$other/ptdump"
like "and its library is loaded" "$(ldd "$top/$other/ptdump")" "libipt.* $libraries/"
like "clang built it" "$(readelf -p .comment "$top/$other/ptdump")" clang
done_testing
