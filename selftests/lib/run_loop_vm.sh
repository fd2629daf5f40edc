#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# A fuzzer's loop through the library.
# vm:
# vm-full: --unkind 1
. "$(dirname "$0")/../tap.sh"
. "$top/selftests/lib/run_loop.sh"

readelf=$(command -v readelf)
check "the caller's edges" "$loop" caller
check "a child's" "$loop" child
check "the kernel's" "$loop" kernel
is "addresses are random" "$(cat /proc/sys/kernel/randomize_va_space)" 2
check "and maps agree all the same" "$loop" aslr "$readelf" -hS "$workloads/planted"
check "a full ring is reported for that run alone" "$loop" ring-full
check "or waited for, and no edge is lost" "$loop" lossless "$readelf" -a "$workloads/planted"
check "defaults and refusals" "$loop" refusals

if on_model; then
	at_exit 'ptlog set overflow=0'
	ptlog set overflow=60
	check "an overflow is reported for that run alone" "$loop" overflows
fi
done_testing
