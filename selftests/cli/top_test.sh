#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# top and stat against what is counted in the listing of instructions.
# timeout: 900
. "$(dirname "$0")/../tap.sh"
. "$top/selftests/cli/samples.sh"

program=$workloads/covered

# counted: turns lines into "LINE,COUNT".
counted() {
	sort | uniq -c | awk '{ print $2 "," $1 }'
}

# sum KEY OPTION...: over all rows.
sum() {
	key=$1
	shift
	ask "[.rows[].$key] | add" top "$@"
}

# row FUNCTION KEYS OPTION...
row() {
	name=$1 keys=$2
	shift 2
	ask ".rows[] | select(.function == \"$name\") | [$keys] | join(\" \")" top "$@"
}

ptdump insn covered.ptm | grep '^0' >"$tmp/listing"
all=$(wc -l <"$tmp/listing")
[ "$all" -gt 0 ] || bail_out "the listing is empty"

cut -c 1-16 "$tmp/listing" | counted >"$tmp/wanted"
ptdump top --by ip --csv covered.ptm >"$tmp/got"
same "by ip" "$tmp/got" "$tmp/wanted"
ptdump top --by ip --total --csv covered.ptm | sed 1d | cut -d , -f 1,2 | sort >"$tmp/got"
same "and the same with totals" "$tmp/got" "$tmp/wanted"
is "the table starts with the hottest" "$(ptdump top --by ip -n 1 covered.ptm | awk 'NR == 2 { print $3 }')" \
	"$(sort -t , -k 2,2nr -k 1,1 "$tmp/wanted" | head -n 1 | cut -d , -f 1)"

is stat "$(ask '[.instructions, .addresses, .calls, .returns, .conditional_branches, .gaps] | join(" ")' stat covered.ptm)" \
	"$all $(wc -l <"$tmp/wanted") $(awk '
		{ sub(/.*  /, "") } # not all code has a function, and so a column for it
		$1 ~ /^(bnd|notrack|rep[ez]?)$/ { $1 = $2 }
		$1 == "call" { calls++ }
		$1 == "ret" { returns++ }
		$1 ~ /^j/ && $1 != "jmp" { branches++ }
		END { print calls, returns, branches }' "$tmp/listing") 0"
like "for people" "$(ptdump stat covered.ptm | tr -d ,)" "^ +$all  instructions\$"

# Its self count, what ran from each entry up to its ret, and its entries.
for name in main describe collatz; do
	is "$name: self, total and calls" "$(row $name '.self, .total, .calls' covered.ptm)" \
		"$(awk -v name=$name '
			$2 == name { calls++; inside = 1 }
			{ total += inside; sub(/\+.*/, "", $2) }
			$2 == name { self++; inside = $3 != "ret" }
			END { print self, total, calls }' "$tmp/listing")"
done
is "--self counts the same without stacks" "$(row main .self --self covered.ptm)" \
	"$(grep -cE '^[0-9a-f]+  main[+ ]' "$tmp/listing")"
for options in "--by function" --self --inline "--by line" "--by line --total"; do
	# shellcheck disable=SC2086
	is "$options: the rows add up" "$(sum self $options covered.ptm)" "$all"
done

bias=$((0x$(awk '$2 == "main" { print $1 }' "$tmp/listing") - 0x$(nm "$program" | awk '$3 == "main" { print $1 }')))
awk '$2 ~ /^(main|describe|collatz)(\+|$)/ { print $1 }' "$tmp/listing" | while read -r ip; do
	printf '%x\n' $((0x$ip - bias))
done | addr2line -e "$program" | sed 's/.*://; s/ .*//' | counted >"$tmp/wanted"
for option in --self --total; do
	ask '.rows[] | select(.file // "" | endswith("covered.c")) | "\(.line),\(.self)"' \
		top --by line $option covered.ptm | sort >"$tmp/got"
	same "by line with $option, against addr2line" "$tmp/got" "$tmp/wanted"
done
line=$(grep -n 'total += collatz' "$sources/covered.c" | cut -d : -f 1)
callee="$(row collatz .total covered.ptm) 5"
is "a line's total takes in what it calls" \
	"$(ask ".rows[] | select(.function == \"main\" and .line == $line) | \"\(.total - .self) \(.calls)\"" \
		top --by line --total covered.ptm)" "$callee"
ip=0x$(awk '/call.*<collatz>/ { print $1; exit }' "$tmp/listing" | sed 's/^0*//')
is "and so does an address's" \
	"$(ask ".rows[] | select(.address == \"$ip\") | \"\(.total - .self) \(.calls)\"" \
		top --by ip --total covered.ptm)" "$callee"

is "recursion counts nothing twice" "$(row descend '.total - .self, .calls > 100' overflow.ptm)" "0 true"
is "an inlined function has its own row, within its caller's total" "$(ask '
	[.rows[] | { (.function): . }] | add | .mix.total > 0 and .mix.total == .checksum.total - .checksum.self' \
	top --inline crash.ptm)" true

ptdump top --json requests.ptm >"$tmp/top"
is "a function's time is its own and its callees'" "$(jq '
	[.rows[] | { (.function): . }] | add | .handle_request.total_ns - .handle_request.self_ns -
	.checksum.total_ns - .find_user.total_ns - .count_visit.total_ns | fabs < 5' "$tmp/top")" true
is "with its time off the CPU, that is what its calls took" "$(jq "
	.rows[] | select(.function == \"handle_request\") | .total_ns + .off_cpu_ns -
	$(ask .total_ns latency handle_request requests.ptm) | fabs < 5" "$tmp/top")" true
is "a sleep is off the CPU" "$(row read_from_disk '.off_cpu_ns > 3e8' requests.ptm)" true
for order in self:self total:total calls:calls self-time:self_ns total-time:total_ns; do
	is "--sort ${order%:*}" "$(ask "[.rows[].${order#*:}] | . == (sort | reverse) and length == 20" \
		top --sort "${order%:*}" -n 20 covered.ptm)" true
done
like "the table" "$(ptdump top -n 1 requests.ptm)" '^ *9[0-9.]+% +[0-9,]+ +[0-9,]+ +1,000 .* checksum  requests$'
is "CSV has a header" "$(ptdump top --csv covered.ptm | head -n 1)" \
	function,self,total,calls,self_ns,total_ns,off_cpu_ns,object,guest
done_testing
