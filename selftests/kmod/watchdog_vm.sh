#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# The NMI watchdog shares the PMI, and still fires after many of ours. The seed gives this test a
# boot of its own, in which no CPU's hotplug has started the watchdog anew.
# vm: --unkind 9
. "$(dirname "$0")/../tap.sh"
need_model

# nmis CPU
nmis() {
	awk -v cpu="$1" '$1 == "NMI:" { print $(cpu + 2) }' /proc/interrupts
}

# watchdog_fires CPU: twice, so it was set again. It takes about a second of work each time.
watchdog_fires() {
	wanted=$(($(nmis "$1") + 2))
	for _ in $(seq 30); do
		taskset -c "$1" timeout 1 sh -c 'while :; do :; done'
		[ "$(nmis "$1")" -lt "$wanted" ] || return 0
	done
	return 1
}

for cpu in 0 1; do
	check "the watchdog fires on CPU $cpu" watchdog_fires $cpu
	before=$(nmis $cpu)
	check "a trace there fills its ring many times" ptdump record --lossless --ring-size 16K \
		-o "$tmp/$cpu.ptm" -- taskset -c $cpu awk 'BEGIN { for (i = 0; i < 50000; i++) n += i }'
	check "and takes PMIs for it" test $(($(nmis $cpu) - before)) -gt 30
	check "the watchdog still fires" watchdog_fires $cpu
done
done_testing
