#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# The questions that need call stacks, beside libipt's block decoder, which builds none.
. "$(dirname "$0")/bench.sh"
need_corpus

ROUNDS=${ROUNDS:-5}

ratios='' gains=''
for name in gzip python cc1; do
	ln -s "$(readlink -f "$PTMOD_CORPUS/model/$name")" "$tmp/$name"
	trace=$(operands "$tmp/$name")
	# One of the hottest functions that return, and often enough to have a median.
	# shellcheck disable=SC2086
	function=$(ptdump top --csv $trace | awk -F , 'NR > 1 && $4 > 50 { print $1; exit }')
	measure "$ROUNDS" libipt "$tools/libipt_tool block $tmp/$name" \
		one "ptdump top -j1 $trace" two "ptdump top -j2 $trace" \
		latency "ptdump latency -j1 $function $trace" \
		folded "ptdump export -j1 --format folded --min-time 1ms $trace" \
		perfetto "ptdump export -j1 --format perfetto --min-time 1ms $trace"
	same "$name: two workers give the profile of one" "$tmp/two.out" "$tmp/one.out"
	is "$name: its rows add up to libipt's count" \
		"$(awk 'NR > 1 { gsub(",", "", $2); sum += $2 } END { print sum }' "$tmp/one.out")" \
		"$(sed -n 's/^insn.count: //p' "$tmp/$name/expected.txt")"
	diag "$name: libipt $(ms libipt) ms; top $(ms one) ms, $(ratio "$(ms libipt)" "$(ms one)") times,\
 $(kib one) KiB; with -j2 $(ms two) ms"
	for job in latency folded perfetto; do
		target "$name, $job, times top's time" "$(ratio "$(ms $job)" "$(ms one)")" at-most 1.5
	done
	ratios="$ratios $(ratio "$(ms libipt)" "$(ms one)")"
	gains="$gains $(ratio "$(ms one)" "$(ms two)")"
done
# shellcheck disable=SC2086
target "top -j1, times libipt, geometric mean" "$(geometric_mean $ratios)" at-least 12
# shellcheck disable=SC2086
target "top -j2, times -j1, geometric mean" "$(geometric_mean $gains)" at-least 1.6
done_testing
