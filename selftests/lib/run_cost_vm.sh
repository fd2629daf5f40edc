#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# What a run of a fuzzer's loop costs. An unkind CPU would send new packets for the same path.
# vm:
. "$(dirname "$0")/../tap.sh"
. "$top/selftests/lib/run_loop.sh"

check "a warm run takes two system calls and no allocation" "$loop" warm
if on_model; then
	count=$(instructions_of_a_run)
	# Each CPU's ring is looked at.
	limit=$((2000 + 15 * ($(nproc) - 2)))
	check "a short run takes $count user instructions: under $limit" \
		test "$count" -gt 100 -a "$count" -lt $limit
fi
done_testing
