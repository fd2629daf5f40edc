#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# insn against objdump and addr2line, and its forms against each other.
# timeout: 900
. "$(dirname "$0")/../tap.sh"
. "$top/selftests/cli/samples.sh"

program=$workloads/covered

ptdump insn --ips covered.ptm >"$tmp/ips"
ptdump insn --bytes --att --source covered.ptm >"$tmp/listing"
grep '^0' "$tmp/listing" | cut -c 1-16 >"$tmp/got"
same "the listing has the addresses of --ips" "$tmp/got" "$tmp/ips"
like "it starts by saying who runs" "$(head -n 1 "$tmp/listing")" '^\[covered [0-9]+, CPU [0-9]+'

start=$((0x$(nm "$program" | awk '$3 == "collatz" { print $1 }')))
objdump -d -w --disassemble=collatz "$program" | awk -F '\t' 'NF == 3 { gsub(/ /, "", $2); print $2 }' |
	sort -u >"$tmp/wanted"
awk '$2 ~ /^collatz/ && /^0/ { print $3 }' "$tmp/listing" | sort -u >"$tmp/got"
same "instructions have the bytes that objdump shows" "$tmp/got" "$tmp/wanted"
like "AT&T syntax" "$(cat "$tmp/listing")" '  collatz\+0x1 +4889e5 +mov %rsp, %rbp$'
ptdump insn covered.ptm >"$tmp/plain"
like "Intel's syntax" "$(cat "$tmp/plain")" '^[0-9a-f]{16}  collatz\+0x1 +mov rbp, rsp$'
like "a call names its target" "$(cat "$tmp/plain")" ' call 0x[0-9a-f]+ <collatz>$'

awk '/^covered.c:/ { place = $1 } /^0/ && $2 ~ /^collatz/ { print $2, place }' "$tmp/listing" >"$tmp/places"
cut -d ' ' -f 2 "$tmp/places" >"$tmp/got"
while read -r place _; do
	offset=${place#collatz}
	printf '%x\n' $((start + ${offset:-0}))
done <"$tmp/places" | addr2line -s -e "$program" | cut -d ' ' -f 1 >"$tmp/wanted"
same "each instruction stands under the line that addr2line gives" "$tmp/got" "$tmp/wanted"
line=$(grep -n 'n = 3 \* n + 1' "$sources/covered.c" | cut -d : -f 1)
like "with that line's text" "$(cat "$tmp/listing")" "^covered.c:$line  n = 3 \* n \+ 1;\$"

ptdump insn --times covered.ptm | grep -E '^[ 0-9.]+  0' | tail -n 5000 | tr -s ' ' >"$tmp/wanted"
ptdump insn --json covered.ptm | grep '^{"ip"' | tail -n 5000 | jq -r \
	'"\(.time_ns) \(.ip[2:]) \(.text)"' >"$tmp/got"
awk '{ sub(/\./, "", $1); sub(/^0+/, "", $1); sub(/^0+/, "", $2); $3 = ""; sub(/ <.*/, ""); print }' \
	"$tmp/wanted" | tr -s ' ' >"$tmp/text"
same "JSON has the times, addresses and text of --times" "$tmp/got" "$tmp/text"
ptdump insn --times threads.ptm | cut -c 1-12 | grep -v '^\[' | uniq >"$tmp/times"
check "the listing has many times" [ "$(wc -l <"$tmp/times")" -gt 100 ]
check "threads are in time order" sort -c -n "$tmp/times"

unlike "routine events are left out" "$(cat "$tmp/plain")" '^\[(en|dis)abled'
like "unless they are asked for" "$(ptdump insn --events covered.ptm | head -n 20)" '^\[enabled at 0x'
is "in JSON too" "$(ptdump insn --events --json covered.ptm | head -n 20 |
	jq -r 'select(.event == "enabled").at' | head -n 1)" "0x$(head -n 1 "$tmp/ips" | sed 's/^0*//')"
like "an interrupt is marked" "$(ptdump insn kernel.ptm | grep -m 1 '^\[interrupt')" \
	'^\[interrupt at 0x[0-9a-f]+ to 0xffff[0-9a-f]+\]$'
fails "--ips takes nothing else" 2 'addresses alone' ptdump insn --ips --source covered.ptm
done_testing
