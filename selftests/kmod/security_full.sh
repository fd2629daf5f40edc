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
is "every trace needs the right to CPUs" "$("$forbid" cpu)" "forbidden forbidden"
end_recorder TERM
if grep -qw __ksymtab_perf_allow_kernel /proc/kallsyms; then
	is "only one of the kernel needs that right" "$("$forbid" kernel)" "allowed forbidden"
else
	like "user mode needs no right to the kernel" "$("$forbid" kernel)" '^allowed '
fi
done_testing
