#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# A task's waiting for the recorder is shown as ours, and never as the program's time.
# timeout: 60
. "$(dirname "$0")/../tap.sh"
. "$top/selftests/cli/record.sh"

cd "$tmp" || exit 1
second=1000000000

# json KEY COMMAND...: the first such number.
json() {
	json_key=$1
	shift
	ptdump "$@" --json "$trace" | tr ',' '\n' |
		sed -n "s/.*\"$json_key\": *\([0-9][0-9]*\).*/\1/p" | head -n 1
}

# The command stops the recorder, and then maps a file that is new. This script wakes it.
"$workloads/rewrite" make code 1
# It may be stopped before it has said that it is ready, so start_recorder will not do.
ptdump record -q --no-compress --ring-size 1M -o "$trace" -- "$workloads/rewrite" stall code &
recorder=$!
await all_in T "$recorder"
sleep 2
kill -s CONT "$recorder"
end_recorder

waited=$(json ptmod_ns top)
check "top has the wait apart" test "$waited" -gt "$second"
whole=$(ptdump calls --json -f map_code "$trace" | grep '"return".*"map_code"' |
	sed 's/.*"duration_ns": *\([0-9]*\).*/\1/')
own=$(ptdump top --csv "$trace" | awk -F, '
	NR == 1 { for (i = 1; i <= NF; i++) column[$i] = i }
	$1 == "map_code" { printf "%.0f\n", $column["total_ns"] + $column["off_cpu_ns"] }')
check "and not in the function's time, on or off the CPU" test $((whole - own)) -gt "$second"
check "nor has latency" test $((whole - $(json max_ns latency map_code))) -gt "$second"
check "which tells of it" test "$(json ptmod_ns latency map_code)" -gt "$second"
like "calls shows it" "$(ptdump calls -f map_code "$trace")" ' [1-9][0-9.]*s +\[ptmod\]$'
ptdump export --format perfetto -o timeline "$trace" 2>/dev/null
check "and so does a timeline" grep -aqF '[ptmod]' timeline

record --lossy -- "$workloads/rewrite" run code
is "under --lossy no task waits" "$(json waits top)" 0
done_testing
