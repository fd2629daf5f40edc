#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# Random operations and reloads: a few everywhere, and many under KASAN, lockdep and kmemleak.
# vm: --unkind 1
# vm-full: --kernel 7.x --profile hybrid --unkind 4
# timeout: 900
. "$(dirname "$0")/../tap.sh"
. "$top/selftests/kmod/kselftests.sh"

# Without this, the check that no CPU is left tracing reads nothing.
modprobe -q msr

kmemleak=/sys/kernel/debug/kmemleak
if [ "${PTMOD_VM_KERNEL-}" = debug ]; then
	operations=${PTMOD_OPERATIONS:-1000000} cycles=${PTMOD_CYCLES:-200} checkers=yes
else
	operations=5000 cycles=2 checkers=
fi
lines=$(dmesg | wc -l)

run "$programs/stress" "${PTMOD_SEED:-1}" "$operations"
is "$operations random operations leave the driver working and nothing behind" "$status" 0
diag_file "$tmp/out"
diag_file "$tmp/err"
# In a short run, a rare kind may always come at the wrong moment.
vital='command|mmap|fork|see several'
[ -z "$checkers" ] || vital='.*'
like "each kind is counted" "$(cat "$tmp/out")" '^command .* tried, .* succeeded$'
unlike "they were not all refused" "$(cat "$tmp/out")" "^($vital) .* 0 succeeded"
check "$cycles cycles of unloading, loading and tracing" "$programs/reload" "$cycles"

if [ -n "$checkers" ]; then
	# Objects count as leaked once they are five seconds old, and two scans agree.
	rmmod ptmod && sleep 6
	check "kmemleak scans" sh -c "echo scan >$kmemleak && echo scan >$kmemleak"
	is "it finds no leak" "$(head -n 60 $kmemleak)" ""
	insmod "$PTMOD_KO"
	like "lockdep has kept watch" "$(cat /proc/lockdep_stats)" 'debug_locks: +1'
fi
unlike "the kernel's log is clean" "$(dmesg | tail -n "+$((lines + 1))")" \
	'WARNING|BUG|Call Trace|NMI received|INFO: (task|rcu|possible|trying)'
done_testing
