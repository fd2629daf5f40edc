#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# Kernel traces decode, though the kernel rewrites its own code meanwhile.
# vm:
# vm-full: --kernel 6.12
. "$(dirname "$0")/../tap.sh"
. "$top/selftests/cli/record.sh"

tracing=$tmp/tracing
mkdir "$tracing"
mount -t tracefs none "$tracing" || bail_out "no tracefs"
at_exit "umount $tracing"
echo __x64_sys_getpid >"$tracing/set_ftrace_filter" 2>/dev/null ||
	echo __do_sys_getpid >"$tracing/set_ftrace_filter"
at_exit "echo nop >$tracing/current_tracer; echo >$tracing/set_ftrace_filter"

# Each change is made from outside, and the traced process runs before, between and after.
start_server taskset 1 sh -c "while echo; read -r command; do \$command || exit; done"
ask() {
	echo "$*" >&3
	read -r _ <&4
	await is_asleep "$server"
}

! on_model || ptlog start
start_recorder --kernel --lossless --ring-size 8M -p "$server"
ask "$workloads/subject32"
echo 1 >/proc/sys/kernel/sched_schedstats
echo function >"$tracing/current_tracer"
ask "$workloads/subject32"
echo nop >"$tracing/current_tracer"
echo 0 >/proc/sys/kernel/sched_schedstats
ask "$workloads/run_bpf"
end_server
end_recorder
! on_model || ptlog stop

if on_model; then
	logged_sum=$(ptlog ips | cksum)
	unlike "the log is not empty" "$logged_sum" ' 0$'
	is "user and kernel mode equal the log, across static keys and ftrace" \
		"$(ptdump insn --ips "$trace" | cksum)" "$logged_sum"
fi
check "there is no gap" ptdump top --self --csv --strict -o "$tmp/top" "$trace"
like "ftrace's calls are there" "$(cat "$tmp/top")" 'function_trace_call'
like "so is a BPF program" "$(cat "$tmp/top")" 'bpf_prog_.*ptmod_test'
like "and a module" "$(cat "$tmp/top")" 'ptmod_.*\[?ptmod'
done_testing
