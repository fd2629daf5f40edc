#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# What ptmod and perf's intel_pt add to the kernel's work, by the model's exact counts. Both have
# a ring of 4 MiB, and the counts include waking the reader and switching to it and back.
# The watchdog's NMIs would fall into some counts and not others.
# vm: --cpus 1 --kargs iomem=relaxed --kargs nmi_watchdog=0
. "$(dirname "$0")/../bench/bench.sh"
. "$top/selftests/kmod/kselftests.sh"
need_model

# cost DRIVER COLUMN: for each unit, less that of the untraced run.
cost() {
	cat "$tmp/none" "$tmp/$1" | awk -v column="$2" 'NR == 1 { base = $column }
		NR == 2 { printf "%.1f", ($column - base) / ('"$units"') }'
}

# count DRIVER WORKLOAD AMOUNT: once the last run's children have closed their traces.
count() {
	until grep -qx 0 /sys/module/ptmod/refcnt; do sleep 0.1; done
	"$programs/overhead" "$@" >"$tmp/$1" || bail_out "$1 cannot run $2: $(cat "$tmp/$1")"
}

# measure_all WORKLOAD AMOUNT LEAST-BYTES
measure_all() {
	for driver in none ptmod perf-record perf-bare; do
		count $driver "$1" "$2"
		[ $driver = none ] ||
			check "$driver traced all the $1" test "$(cut -d' ' -f4 "$tmp/$driver")" -ge "$3"
	done
}

# show UNIT EXPRESSION: the expression gives the number of units from a line of counts.
show() {
	unit=$1 units=$2
	for driver in ptmod perf-record perf-bare; do
		diag "for each $unit, $driver: $(cost $driver 1) kernel instructions," \
			"$(cost $driver 2) MSR accesses"
	done
}

targets() {
	for driver in perf-record perf-bare; do
		target "instructions for each $unit, ptmod / $driver" \
			"$(ratio "$(cost ptmod 1)" "$(cost $driver 1)")" at-most 0.5
		target "MSR accesses for each $unit, ptmod / $driver" \
			"$(ratio "$(cost ptmod 2)" "$(cost $driver 2)")" at-most 1
	done
}

# also WORKLOAD AMOUNT DRIVER...
also() {
	workload=$1 amount=$2
	shift 2
	for driver; do
		count "$driver" "$workload" "$amount"
		diag "for each $unit, $driver: $(cost "$driver" 1) kernel instructions," \
			"$(cost "$driver" 2) MSR accesses"
	done
}

# switches WORKLOAD UNIT. "ptmod" records the waits, as ptdump has it do, and "ptmod-bare" does not.
switches() {
	measure_all "$1" 10000 10000
	show "$2" "\$3"
	targets
	target "instructions for each $unit, ptmod / perf-record" \
		"$(ratio "$(cost ptmod 1)" "$(cost perf-record 1)")" at-most 0.1
	# With 16 traces, each switch stops one and starts another.
	also "$1" 10000 ptmod-bare ptmod-16 perf-record-16
	target "instructions for each $unit with 16 traces, ptmod / perf-record" \
		"$(ratio "$(cost ptmod-16 1)" "$(cost perf-record-16 1)")" at-most 0.1
}

switches switches "context switch"
switches sleeps "switch to sleep"

count none syscalls 20000
unit="system call" units=20000
diag "a system call that does nothing, untraced: $(($(cut -d ' ' -f 1 "$tmp/none") / units)) kernel instructions"
also syscalls 20000 ptmod ptmod-syscalls ptmod-beside perf-syscalls
target "instructions for each $unit, ptmod / perf's raw_syscalls" \
	"$(ratio "$(cost ptmod-syscalls 1)" "$(cost perf-syscalls 1)")" at-most 0.5

# Just over 12 MiB, which is a whole number of each driver's watermarks.
measure_all numbers 445000 $((12 << 20))
show "MiB of trace" "\$4 / 1048576"
targets
# ptmod wakes its reader every 1.5 MiB and perf every 1 MiB. This leaves that difference out.
show "wake-up" "int(\$3 / 2)"
done_testing
