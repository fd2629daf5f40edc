#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# Instructions for a message with two integers, by the model's count.
# vm: --profile recent
. "$(dirname "$0")/../bench/bench.sh"
. "$top/selftests/data/log_cost.sh"
need_model

# The whole machine's, so the least of three runs: timer interrupts only add.
kernel_instructions() {
	for _ in 1 2 3; do
		ptlog count -- "$build/selftests/data/log_cost" "$1" "$2" |
			awk '$1 == "kernel_instructions" { print $2 }'
	done | sort -n | head -n 1
}

[ -e /sys/kernel/tracing/trace_marker ] || mount -t tracefs none /sys/kernel/tracing
check "trace_marker can be written" "$build/selftests/data/log_cost" marker 1

ptlog=$(cost_of ptlog)
snprintf=$(cost_of snprintf)
marker=$(($(cost_of marker) + $(for_each_message kernel_instructions marker)))
check "the counts are plausible" test "$ptlog" -ge 3 -a "$marker" -gt "$snprintf"
target "PTLOG, instructions" "$ptlog" at-most 10
diag "snprintf: $snprintf ($(ratio "$snprintf" "$ptlog") times as many)"
diag "snprintf and a write to trace_marker: $marker ($(ratio "$marker" "$ptlog") times as many)"
done_testing
