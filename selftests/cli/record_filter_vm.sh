#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# Address filters and stop ranges, by function and by object, under ASLR.
# vm:
# vm-full: --profile recent --unkind 2
. "$(dirname "$0")/../tap.sh"
. "$top/selftests/cli/record.sh"

plugin=$workloads/libsubject.so
is "addresses are random" "$(cat /proc/sys/kernel/randomize_va_space)" 2

logged subject record --filter marked --filter finale -- "$subject" calls 3
is "--filter by function" "$(functions) $(calls_of marked)" "finale marked 3"
equals_traced "which equals the log"

logged subject record --filter libc.so.6 -- "$subject" calls 1
is "--filter by library" "$(calls_of '__libc_start_main main')" "1 0"
equals_traced "which equals the log"

logged subject record --filter "plugin_work@$plugin" -- "$subject" plugin 5 "$plugin"
is "--filter in a library that is loaded later, twice" "$(functions) $(calls_of plugin_work)" \
	"plugin_work 10"
equals_traced "which equals the log"

record --filter "marked@$subject" -- sh -c "$subject calls 1; $subject calls 2"
is "--filter in children, each at its own address" "$(calls_of 'marked churn')" "3 0"

logged subject record --stop-at finale -- "$subject" calls 3
is "--stop-at ends the trace, not the command" "$status $(calls_of 'marked churn')" "0 3 3"
equals_traced "which equals the log"

record --stop-at "$plugin" -- "$subject" plugin 5 "$plugin"
is "--stop-at a library that is loaded later" "$status $(calls_of 'plugin plugin_work')" "0 1 0"

mkfifo "$tmp/alone"
"$workloads/leaderless" >"$tmp/alone" &
read -r _ <"$tmp/alone"
record -p $! --filter tick --duration 500ms
kill $!
is "--filter in a process whose main thread has ended" "$(functions)" tick

fails "more ranges than the CPU has" 1 'CPU [0-9]+ has [0-3] address ranges' ptdump record \
	-o "$trace" --filter main --filter marked --filter churn --stop-at finale -- "$subject"
done_testing
