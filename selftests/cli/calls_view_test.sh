#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# Each option of calls gives its part of the full listing, and the exports show the same.
# timeout: 900
. "$(dirname "$0")/../tap.sh"
. "$top/selftests/cli/samples.sh"

# rows OPTION...: "TYPE TID DEPTH TIME DURATION INSTRUCTIONS KNOWN NAME" for calls and returns.
# KNOWN is 0 for one that only shows where the trace begins or ends.
rows() {
	ask 'select(.function) | [.type, .tid, .depth, .time_ns, .duration_ns // 0,
		.instructions // 0, if .type == "call" and .inferred or .unfinished then 0 else 1 end,
		.function] | @tsv' calls "$@"
}

# view WHAT OPTION...: the rows are those in $tmp/wanted, and Perfetto's slices are their calls.
view() {
	what=$1
	shift
	rows "$@" threads.ptm >"$tmp/got"
	same "$what" "$tmp/got" "$tmp/wanted"
	exported "$what" "$@"
}

states='\[(off CPU|ptmod|syscall.*|waiting for a CPU|preempted|yielded|asleep|on I/O|page fault)\]'

exported() {
	what=$1
	shift
	awk -F '\t' '$1 == "call" { print $2 "|" $3 "|" $4 "|" $8 }' "$tmp/got" >"$tmp/calls"
	slices "$@" threads.ptm | grep -Ev "\|$states\$" >"$tmp/slices"
	same "$what, in Perfetto's format" "$tmp/slices" "$tmp/calls"
	is "$what, folded" \
		"$(ptdump export --format folded --weight calls "$@" threads.ptm |
			awk '{ sum += $NF } END { print sum }')" \
		"$(grep -c '^call.*	1	[^	]*$' "$tmp/got")"
}

rows threads.ptm >"$tmp/all"
cp "$tmp/all" "$tmp/got"
exported "all calls"
is "each thread has a track" "$(cut -d '|' -f 1 "$tmp/slices" | sort -u | wc -l)" 4
like "time off the CPU is a slice" "$(slices -d 9 --min-time 1us requests.ptm)" '\|\[off CPU\]$'

awk -F '\t' '$3 < 5' "$tmp/all" >"$tmp/wanted"
view --depth --depth 5

awk -F '\t' -v OFS='\t' '
	$1 == "call" && $8 == "churn" { base[$2] = $3 + 1 }
	base[$2] { $3 -= base[$2] - 1; print }
	$1 == "return" && $8 == "churn" { base[$2] = 0 }' "$tmp/all" >"$tmp/churn"
awk -F '\t' '$3 < 1' "$tmp/churn" >"$tmp/wanted"
view "--function with --depth" --function churn --depth 1
is "three threads call it ten times" "$(grep -c ^call "$tmp/got")" 30
rows -f 'ch*rn' threads.ptm >"$tmp/got"
same "--function as a pattern" "$tmp/got" "$tmp/churn"

least=$(awk -F '\t' '$1 == "return" && $8 == "churn" { print $5 }' "$tmp/all" | sort -n | sed -n 15p)
awk -F '\t' -v least="$least" '
	$1 == "call" { begun[$2, $3] = NR }
	$1 == "return" && $5 >= least { kept[NR] = kept[begun[$2, $3]] = 1 }
	{ line[NR] = $0 }
	END { for (i = 1; i <= NR; i++) if (kept[i]) print line[i] }' "$tmp/all" >"$tmp/wanted"
view "--min-time, which keeps a call of just that time" --min-time "${least}ns"

tid=$(head -n 1 "$tmp/churn" | cut -f 2)
awk -F '\t' -v tid="$tid" '$2 == tid && $7' "$tmp/all" >"$tmp/wanted"
rows --tid "$tid" threads.ptm >"$tmp/got"
awk -F '\t' '$7' "$tmp/got" >"$tmp/part"
same --tid "$tmp/part" "$tmp/wanted"
exported --tid --tid "$tid"

# Depths and durations count from where decoding starts, and the branch just before is not seen.
from=$(sed -n 6000p "$tmp/churn" | cut -f 4)
to=$(sed -n 18000p "$tmp/churn" | cut -f 4)
rows --time "${from}ns,${to}ns" threads.ptm >"$tmp/got"
inside() {
	awk -F '\t' -v from="$from" -v to="$to" '$4 >= from && $4 < to && $7 && $8 ~ /^(odd|even)$/ {
		print $1, $2, $4, $8
	}' "$1"
}
inside "$tmp/all" >"$tmp/wanted"
inside "$tmp/got" >"$tmp/part"
diff "$tmp/wanted" "$tmp/part" | grep '^[<>]' >"$tmp/differences"
is "--time gives the calls in that time, but for each thread's first" \
	"$(awk 'seen[$3]++' "$tmp/differences")" ""
check "which is a part, and not an empty one" [ "$(wc -l <"$tmp/part")" -gt 5000 ]
is "and nothing else" "$(awk -F '\t' -v from="$from" -v to="$to" '$4 < from || $4 >= to' "$tmp/got")" ""
exported --time --time "${from}ns,${to}ns"

is "the listing" "$(ptdump calls -f handle_request -d 2 crash.ptm | grep -vF -e '[off CPU]' -e '[ptmod]' |
	cut -c 37- | grep -v '^  }' | sed 's/();.*/() {/' | tail -n 10)" "handle_request() {
  checksum() {
  find_user() {
  count_visit() {
} handle_request
handle_request() {
  checksum() {
  find_user() {
  count_visit() {
} handle_request  [unfinished]"
is "--inline shows an inlined function" \
	"$(ask 'select(.function == "mix" and .type == "call") | .kind' calls --inline crash.ptm |
		sort -u)" inlined
line=$(grep -n '^	checksum(' "$sources/requests.c" | cut -d : -f 1)
like "--lines shows where a call was made, from a separate debug file" \
	"$(ptdump calls --lines -f checksum crash.ptm)" "checksum\(\).*  from .*/requests.c:$line\$"
fails "a function that did not run" 1 "no function called 'nothing' ran" \
	ptdump calls -f nothing crash.ptm
fails "a time that no call took" 0 "no such call took" ptdump calls --min-time 100m crash.ptm

ptdump export -o "$tmp/stacks.folded" covered.ptm
is "folded stacks hold every instruction" "$(awk '{ sum += $NF } END { print sum }' "$tmp/stacks.folded")" \
	"$(ask .instructions stat covered.ptm)"
like "each under its thread and its callers" "$(cat "$tmp/stacks.folded")" \
	"^covered;_start;.*;main;collatz $(ask '.rows[] | select(.function == "collatz").self' top covered.ptm)\$"
is "each stack has one line" "$(sed 's/ [0-9]*$//' "$tmp/stacks.folded" | sort | uniq -d)" ""
like "by time, a sleep counts" "$(ptdump export --format folded --weight time requests.ptm)" \
	';read_from_disk;.*;\[off CPU\] ([3-9][0-9]{8}|[0-9]{10,})$'
done_testing
