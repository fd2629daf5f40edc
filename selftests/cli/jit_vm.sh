#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# Code that a program makes at run time is named by its jitdump file or its perf map.
# vm:
. "$(dirname "$0")/../tap.sh"
. "$top/selftests/cli/record.sh"

# own_instructions FUNCTION
own_instructions() {
	ptdump top --self --csv -n 0 "$trace" 2>/dev/null | awk -F, -v name="$1" '
		NR == 1 { for (i = 1; i <= NF; i++) column[$i] = i }
		$column["function"] == name { print $column["self"] }'
}

# If the host stalls the emulated CPU in a store, the trace's time lags by more than a look, and a gap
# is the right answer. Only that is tried again.
for _ in 1 2 3; do
	logged jit record -- "$workloads/jit" dump "$tmp"
	rm "$tmp"/jit-*.dump
	[ "$(total gaps)" != 0 ] || break
done
equals_log "two functions at one address, once the jitdump file is gone" 1
is "each has its name" \
	"$(own_instructions 'JS:first app.js:1') $(own_instructions 'JS:second app.js:9')" "17 30"

rm "$trace"
start_server ptdump record --no-compress --ring-size 1M -q -o "$trace" -- "$workloads/jit" map
end_server
is "a perf map names two functions at one address" \
	"$(own_instructions py::first) $(own_instructions py::second)" "17 30"
is "there is no gap" "$(total gaps)" 0

for wrapper in env 'unshare -fp'; do
	named=0
	for _ in 1 2 3; do
		# shellcheck disable=SC2086
		ptdump record --no-compress --ring-size 1M -q -o "$trace" -- $wrapper "$workloads/jit" late
		rm /tmp/perf-*.map
		[ -z "$(own_instructions late)" ] || named=$((named + 1))
	done
	is "$wrapper: a perf map that is written at exit is found" $named 3
done
done_testing
