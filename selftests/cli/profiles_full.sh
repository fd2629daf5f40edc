#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# The counts arrive in BOLT, llvm-profgen and pprof, which all take a wrong profile silently.
. "$(dirname "$0")/../tap.sh"
. "$top/selftests/cli/profiles.sh"

# ours KEY: of longest_match.
ours() {
	ptdump top --json -n 0 plain.ptm | jq ".. | objects | select(.function == \"longest_match\") | .$1"
}

calls=$(ours calls)
like "the function was called" "$calls" '^[1-9][0-9]{2,}$'
like "the ranges fit BOLT's own view of the code" "$(cat bolt.log)" 'mismatching.*\(0\.0%\)'
llvm-bolt-16 -aggregate-only plain -pa -p plain.bolt -o plain.fdata >/dev/null 2>&1
is "BOLT has its calls" \
	"$(awk '$5 ~ /^longest_match/ && $6 == 0 { sum += $8 } END { print sum }' plain.fdata)" "$calls"
is "so has llvm-profgen" "$(sed -n 's/^longest_match:[0-9]*://p' plain.prof)" "$calls"

ptdump export -o plain.pprof plain.ptm
for pair in instructions:self calls:calls; do
	is "pprof has its ${pair%:*}" "$(HOME=$tmp go tool pprof -top -sample_index="${pair%:*}" plain.pprof |
		awk '$NF == "longest_match" { print $1 }')" "$(ours "${pair#*:}")"
done
done_testing
