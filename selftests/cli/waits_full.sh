#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# Waits and system calls in the other modes and on each kernel, and against strace on Debian's programs.
. "$(dirname "$0")/../tap.sh"
need_model
. "$top/selftests/cli/waits.sh"
cd "${WAITS_KEEP:-$tmp}" || exit 1

scenes "--unkind 1" gzip pipeline python ways-kernel ways-all attach storm-flight storm-untimed namespace perf
for name in gzip pipeline python; do
	check_strace $name
done
is "several threads print what one does" "$(ptdump calls -j 2 python.ptm | cksum)" \
	"$(ptdump calls -j 1 python.ptm | cksum)"
check_ways ways-kernel
like "--kernel has system calls too" "$(syscalls -f for_pipe ways-kernel.ptm)" '^read\(3, .*\) = 1$'
check_ways ways-all
is "-a has none" "$(syscalls ways-all.ptm)" ""
like "-p has a waker that is not traced" "$(waits handle_byte attach.ptm)" '^asleep/task/waits-scenes$'
like "a flight recorder that has wrapped has the last calls" "$(storm storm-flight)" '^[1-9][0-9]{2,3} [01] 0$'
is "a trace without time has all" "$(storm storm-untimed)" "500 0 0"
like "a waker outside the pid namespace is told of" "$(ptdump calls -f handle_byte namespace.ptm)" \
	'woken by another process'
unlike "but not named" "$(ptdump calls namespace.ptm)" 'waits-scenes'
like "perf.data tells a sleep" "$(waits for_pipe perf.data)" '^blocked//$'
like "also with nothing else traced on its CPU" "$(waits for_timer perf.data)" '^blocked//$'
like "from a preemption" "$(waits '*' perf.data)" '^preempted//'

for kernel in ${WAITS_KERNELS-5.10 6.12 7.x}; do
	diag "Linux $kernel"
	scenes "--kernel $kernel" ways calls storm
	check_ways ways
	check_odd_calls
	is "each call has its own record" "$(storm storm)" "3000 0 0"
done
done_testing
