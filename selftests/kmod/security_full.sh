#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# What a security module forbids perf, it forbids the driver, as far as the kernel lets that ask.
# vm:
# vm-full: --kernel 6.12
# vm-full: --kernel 7.x
. "$(dirname "$0")/../tap.sh"
. "$top/selftests/cli/record.sh"
need_model

forbid=$build/selftests/kmod/forbid_perf

# Another trace has made perf's guard by then, so that this one makes none.
start_recorder -- sleep 600
fails "a trace is refused without the right to CPUs" 1 'security module.*forbids' \
	"$forbid" cpu ptdump record -o "$tmp/other" -- true
end_recorder TERM
check "user mode needs no right to the kernel" \
	"$forbid" kernel ptdump record -q -o "$tmp/other" -- true
if grep -qw __ksymtab_perf_allow_kernel /proc/kallsyms; then
	fails "the kernel does" 1 'security module.*forbids' \
		"$forbid" kernel ptdump record --kernel -o "$tmp/other" -- true
else
	skip "the kernel does" "this kernel lets no module ask"
fi
done_testing
