#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# The perf tool beside the driver. neighbours_kselftest.c does the same with system calls.
# vm: --unkind 1
. "$(dirname "$0")/../tap.sh"
need_program perf

record_with_perf() {
	perf record -o "$tmp/perf.data" -N -B --no-bpf-event -e intel_pt//u -- true
}

# The first read starts a trace of the CPU, which lasts until the file is closed.
exec 3</dev/ptrace0
check "ptmod traces" timeout $((60 * ${PTMOD_TIME_FACTOR:-1})) taskset -c 0 head -c 1 <&3
fails "perf record is refused" 255 '[Bb]usy' record_with_perf
exec 3<&-

check "afterwards perf records" record_with_perf
run perf script -i "$tmp/perf.data" --itrace=be -F ip
check "its buffer holds the program's branches" test "$(wc -l <"$tmp/out")" -gt 1000
unlike "perf finds no error in them" "$(cat "$tmp/out" "$tmp/err")" error
done_testing
