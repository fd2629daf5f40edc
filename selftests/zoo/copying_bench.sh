#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# What having its code copied costs a traced program, in the instructions of its own tasks. A
# recording with the kernel shows them all, but for the sleep of each wait.
# timeout: 3600
. "$(dirname "$0")/../bench/bench.sh"
. "$top/selftests/zoo/zoo.sh"
need_model

# More than overhead_bench counts for waking a reader and switching to it and back.
sleep_cost=10000
# The way through the system call tracepoints, task work, and the watches on files.
ours='syscall_trace_enter syscall_exit_work ptmod_task_work_run file_watch_event'
# Its share depends on the speed of the host.
tick=asm_sysvec_apic_timer_interrupt

# record_with_kernel NAME
record_with_kernel() (
	set -e
	machine='' before=: scale=${ZOO_SCALE:-3}
	# shellcheck disable=SC1090
	. "$zoo/members/$1.sh"
	# shellcheck disable=SC2086,SC2154
	"$top/selftests/machine/ptmod-vm" $machine -c "$before
		ptdump record --kernel --no-compress -o trace.ptm -- $command >output"
)

# spent 'FUNCTION...': their instructions, with callees.
spent() {
	awk -F, -v names=" $1 " 'NR == 1 { for (i = 1; i <= NF; i++) column[$i] = i; next }
		index(names, " " $1 " ") || index(names, " " substr($1, 1, index($1, ".") - 1) " ") {
			sum += $column["total"]
		}
		END { printf "%d\n", sum }' top.csv
}

number() {
	sed -n "s/.*\"$1\": *\([0-9][0-9]*\).*/\1/p" top.json | head -n 1
}

for name in ${ZOO:-python ruby go gcc redis nginx}; do
	mkdir "$tmp/$name" && cd "$tmp/$name" || exit 1
	record_with_kernel "$name" >messages 2>&1
	is "$name is recorded" $? 0 || { diag_file messages; continue; }
	ptdump top --csv trace.ptm >top.csv 2>/dev/null
	ptdump top --json -n 1 trace.ptm >top.json 2>/dev/null
	check "the trace of $name shows the task work" test "$(spent ptmod_task_work_run)" -gt 0
	cost=$(($(spent "$ours") + $(number waits) * sleep_cost))
	own=$(($(number instructions) - $(spent "$ours $tick")))
	diag "$name: $cost instructions for copying, with $(number waits) waits; $own of its own"
	target "percent that copying adds to $name" "$(ratio $((100 * cost)) "$own")" at-most 2
	cd "$top" && rm -r "${tmp:?}/$name"
done
done_testing
