#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# Code that a program makes at run time is recorded from its jitdump file or its perf map.
# vm:
. "$(dirname "$0")/../tap.sh"
. "$top/selftests/cli/record.sh"

# own_instructions FUNCTION
own_instructions() {
	ptdump top --self --csv -n 0 "$trace" 2>/dev/null | awk -F, -v name="$1" '
		NR == 1 { for (i = 1; i <= NF; i++) column[$i] = i }
		$column["function"] == name { print $column["self"] }'
}

logged jit record -- "$workloads/jit" dump "$tmp"
rm "$tmp"/jit-*.dump
equals_log "two functions at one address, once the jitdump file is gone" 1
is "each has its name" \
	"$(own_instructions 'JS:first app.js:1') $(own_instructions 'JS:second app.js:9')" "17 30"

has_copied() {
	grep -qa py::listed "$trace" 2>/dev/null
}

rm "$trace"
start_server ptdump record --no-compress --ring-size 1M -q -o "$trace" -- "$workloads/jit" map
await has_copied
end_server
is "a function that a perf map lists is copied, and named" "$(own_instructions py::listed)" 17
is "there is no gap" "$(total gaps)" 0
done_testing
