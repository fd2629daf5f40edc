#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# The kernel ABI stays as layout.txt has it. Lines may be added there, and a struct may grow.
. "$(dirname "$0")/../tap.sh"

awk -f "$top/selftests/kmod/layout.awk" "$top/uapi/ptmod.h" >"$tmp/layout.c"
for bits in 64 32; do
	# shellcheck disable=SC2086 # CC can be several words.
	check "$bits bits: no struct has hidden padding" ${CC:-cc} "-m$bits" -Wpadded -Werror -S \
		-I"$top" -idirafter /usr/include/x86_64-linux-gnu -o "$tmp/layout.s" "$tmp/layout.c"
	sed -n 's/^[[:space:]]*# @ //p' "$tmp/layout.s" >"$tmp/layout.txt"
	same "$bits bits: every constant, size and offset is as released" "$tmp/layout.txt" \
		"$top/selftests/kmod/layout.txt"
done
is "the list has every struct" "$(grep -c '^[a-z_]* size' "$tmp/layout.txt")" \
	"$(grep -c '^struct' "$top/uapi/ptmod.h")"
done_testing
