#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# Why a thread waited, and its system calls: in calls, latency and timelines.
# shellcheck disable=SC2016
. "$(dirname "$0")/../tap.sh"
need_model
. "$top/selftests/cli/waits.sh"
cd "${WAITS_KEEP:-$tmp}" || exit 1

[ -e ways.ptm ] ||
	scenes "" ways calls supplied attach-flight off storm storm-lossy storm-overflow i386

check_ways ways
check_odd_calls
check_strace i386
like "32-bit calls are marked" "$(ptdump calls i386.ptm)" ' getpid\(\) = [0-9]+  \[32-bit\]$'

like "calls has the system call" "$(ptdump calls -f for_pipe ways.ptm)" \
	's +read\(3, 0x[0-9a-f]+, 1\) = 1$'
like "and the wait" "$(ptdump calls -f for_pipe ways.ptm)" \
	's +\[off CPU\]  asleep, woken by supplier [0-9]+; [0-9.]+[mun]?s of it for a CPU$'
is "a sleep ends with the wake-up and then the wait for a CPU" "$(ptdump calls --json -f for_timer ways.ptm |
	jq 'select(.reason == "asleep") | .time_ns + .duration_ns - .woken_ns - .for_cpu_ns | fabs < 4')" true
is "--depth counts a system call as a level" \
	"$(syscalls -f for_pipe -d 2 ways.ptm | wc -l) $(syscalls -f for_pipe -d 3 ways.ptm | wc -l)" "0 1"
like "--min-time keeps both" "$(ptdump calls -f for_timer --min-time 100ms ways.ptm | tr -d '\n')" \
	'clock_nanosleep\(0, .* = 0 .*woken by a timer'

like "latency names the call and the waker" "$(ptdump latency -n 20 handle_request supplied.ptm)" \
	'^waited: read\(3\) for [0-9.]+s, woken by supplier [0-9]+;'
is "and so does its JSON" "$(ptdump latency --json -n 20 handle_request supplied.ptm | jq -r '.slowest[] |
	select(.number == 12).waits[] | select(.duration_ns > 9e8) | [.syscall, .args[0], .waker_name] | join(" ")')" \
	"read 0x3 supplier"

# timeline AWK-VARIABLE OPTION...
timeline() {
	variable=$1
	shift
	ptdump export --format perfetto "$@" | protoc --decode Trace -I "$top/selftests/cli" perfetto.proto |
		awk -v "$variable=1" -f "$top/selftests/cli/perfetto.awk"
}

ids=$(ptdump calls --json -f for_pipe ways.ptm | jq -r 'select(.waker_name == "supplier") | "\(.waker_tid)>\(.tid)"')
waiter=${ids#*>}
timeline arrows ways.ptm >"$tmp/arrows"
like "a timeline has an arrow from the waker's track" "$(cat "$tmp/arrows")" "^$ids\$"
like "and one from a timer's" "$(cat "$tmp/arrows")" "^wake-ups by a timer>$waiter\$"
unlike "and is well formed" "$(cat "$tmp/arrows")" '^wrong'
like "its system calls have their arguments" "$(timeline details ways.ptm)" \
	'^\[syscall: read\]\|read\(3, 0x[0-9a-f]+, 1\) = 1$'
like "and their waits lie inside them" "$(timeline slices -f for_timer ways.ptm | cut -d '|' -f 2,4 | tr '\n' ' ')" \
	'4\|\[syscall: clock_nanosleep\] (.* )?5\|\[off CPU\] 6\|\[asleep\] 6\|\[waiting for a CPU\]'
for option in --pid --tid; do
	ptdump export --format perfetto $option "$waiter" -o "$tmp/one" ways.ptm
	ptdump export --format html $option "$waiter" ways.ptm |
		sed -n 's/.*<script id="data"[^>]*>\([^<]*\)<.*/\1/p' | base64 -d >"$tmp/page"
	is "with $option, both forms say that there was another process" \
		"$(grep -al 'woken by another process' "$tmp/one" "$tmp/page" | wc -l)" 2
	is "and name none" "$(grep -aEo '(supplier|sender|resumer|pager|rival|partner|ksoftirqd|kworker)[ /]' \
		"$tmp/one" "$tmp/page")" ""
done

like "-p in flight mode has system calls" "$(syscalls attach-flight.ptm)" '^read\(3, 0x[0-9a-f]+, 1\) = 1$'
is "and a waker that is not traced" "$(ptdump calls --json attach-flight.ptm |
	jq -r 'select(.waker_name == "waits-scenes").waker_tid' | sort -u)" "$(cat attach-flight.waker)"
is "--no-syscalls has none" "$(syscalls off.ptm)" ""

is "with a small ring and no fine clock, each call has its own record" "$(storm storm)" "3000 0 0"
like "records that did not fit are unknown" "$(storm storm-lossy)" '^[1-9][0-9]* [1-9][0-9]* 0$'
is "and cost no trace" "$(ptdump stat --json storm-lossy.ptm | jq .gaps)" 0
like "no gap makes a call take another's record" "$(storm storm-overflow)" '^[1-9][0-9]* [0-9]+ 0$'
done_testing
