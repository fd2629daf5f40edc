#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# latency finds the two of 1,000 requests that workloads/requests.c delays, and says why.
# timeout: 900
. "$(dirname "$0")/../tap.sh"
. "$top/selftests/cli/samples.sh"

# On a busy machine others are slow too, so the two need not be the very slowest.
ptdump latency --json -n 100 handle_request requests.ptm >"$tmp/report"
ptdump latency -n 100 handle_request requests.ptm >"$tmp/text"

found() {
	jq -r "$1" "$tmp/report"
}

blamed() {
	found ".slowest[] | select(.number == $1) | [.causes[] | select(.main).name] | join(\" > \")"
}

is "all calls are counted" "$(found '"\(.calls) \(.partial_calls) \([.histogram[].calls] | add)"')" "1000 0 1000"
like "a delay in a callee is named" "$(blamed 250)" '^handle_request > checksum($| > \[)'
is "with the instructions that it took" \
	"$(found '.slowest[] | select(.number == 250).causes[] | select(.name == "checksum") |
		.slow.instructions / .median.instructions > 2900')" true
like "a delay off the CPU is named" "$(blamed 617)" \
	'^handle_request > find_user > read_from_disk > usleep > .* > \[off CPU\]$'
is "with its length" "$(found '.slowest[] | select(.number == 617) |
	[.causes[] | select(.main)][-1].extra_ns > 3e8')" true
like "the text says the same" "$(grep -A 1 '^call 617 took' "$tmp/text")" \
	'^mostly in: handle_request > find_user > read_from_disk > .*\[off CPU\] \(\+'

ask 'select(.type == "return").duration_ns' calls -f handle_request -d 1 requests.ptm >"$tmp/wanted"
ask .duration_ns latency --list handle_request requests.ptm >"$tmp/got"
same "--list gives the durations that calls does" "$tmp/got" "$tmp/wanted"
is "as text too" "$(ptdump latency --list handle_request requests.ptm | grep -c ' handle_request$')" 1000
sort -n "$tmp/wanted" >"$tmp/sorted"
is "the percentiles are of those" "$(found '.min_ns, .median_ns, .p90_ns, .p99_ns, .p999_ns, .max_ns')" \
	"$(sed -n '1p; 500p; 900p; 990p; 999p; 1000p' "$tmp/sorted")"
is "and so are the slowest" "$(found '.slowest[:10][].duration_ns')" "$(sort -rn "$tmp/sorted" | head -n 10)"
is "each bar of the histogram holds its calls" "$(jq --slurpfile all "$tmp/sorted" '[.histogram[] |
	. as $bar | .calls == ($all | map(select(. >= $bar.from_ns and . < $bar.to_ns)) | length)] | any and all' \
	"$tmp/report")" true

is "all threads count" "$(ask .calls latency churn threads.ptm)" 30
like "time on another stack is named" "$(ptdump latency -n 100 't_*' stacks.ptm 2>&1)" '\[other stack\]'
fails "a call that the trace does not finish is left out" 0 '1 more began or ended outside' \
	ptdump latency handle_request crash.ptm
like "and the others count" "$(cat "$tmp/out")" '^handle_request: 6 calls'
fails "a function with no whole call" 1 "no call of 'main' from its start" ptdump latency main crash.ptm
fails "an inlined function needs --inline" 1 'inline' ptdump latency mix crash.ptm
is "and then has calls" "$(ask '.calls >= 700' latency --inline mix crash.ptm)" true
fails "it needs a function" 2 'needs FUNCTION' ptdump latency
done_testing
