#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# A recording of each version of the format still reads as it did, and other files are refused.
. "$(dirname "$0")/../tap.sh"

stored=$top/selftests/stored
cd "$tmp" || exit

version=$(sed -n 's/^#define PTM_VERSION //p' "$top/lib/recording/ptm/format.h")
[ "$version" -ge 1 ] || bail_out "cannot tell the version of the format"
for n in $(seq "$version"); do
	trace=$stored/v$n.ptm
	ptdump info "$trace" >info.txt
	like "version $n opens whole" "$(cat info.txt)" "recording of format $n, [0-9.]+ KiB$"
	like "it tells how the command ended" "$(cat info.txt)" '^ended +with status 13$'
	is "it holds one file" "$(ptdump info --json "$trace" | grep -o '"path": "/[^"]*"')" \
		'"path": "/tmp/program"'
	for engine in fast libipt; do
		"ptdump_$engine" insn --ips "$trace" >got
		same "the $engine engine gives the model's log" got "$stored/v$n.ips"
	done
	is "each process has its own calls, with names" "$(
		awk '$5 == "program" { print $2 }' info.txt | while read -r tid; do
			ptdump calls --tid "$tid" "$trace" | grep -c 'fibonacci()'
		done | paste -s -d ' ')" "41 9"
	like "and with lines" "$(ptdump top --by line "$trace")" 'program\.c:22'
done
ptdump calls --time 0.139764,0.139765 "$stored/v2.ptm" >wanted
ptdump calls "$stored/v2-slice.ptm" >got 2>&1
same "a stored slice has the stacks from before its start" got wanted
like "which are not empty" "$(cat got)" 'fibonacci\(\) \{  \[earlier\]'
ptdump export --format perf -o changed.data "$stored/v2.ptm" 2>err
ptdump insn --ips changed.data >got
same "code that changed in memory goes into perf.data" got "$stored/v2.ips"
like "the times of version 1" "$(ptdump info --json "$stored/v1.ptm")" '"duration_ns": 802816651,'
ptdump insn --ips - <"$stored/v1.ptm" >got
same "it reads from standard input" got "$stored/v1.ips"
run ptdump export --tid 148 -o one.pt "$stored/v1.ptm"
is "a filter that matches in an export of packets is no cause to warn" "$status $(cat err)" "0 "

# refused NAME FILE REGEX: each command says the same single line.
refused() {
	for command in info stat insn calls top; do
		ptdump $command "$2" 2>&1
		echo "status $?"
	done | sort | uniq -c | paste -s >said
	like "$1" "$(cat said)" "^ *5 ptdump: [^	]*$3[^	]*	 *5 status 1$"
}

: >empty
head -c 40 "$stored/v1.ptm" >short
gzip <"$stored/v1.ptm" >packed
refused "no file" nothing 'cannot open nothing.*ptdump record'
refused "an empty file" empty 'empty is empty; record it again'
refused "a file with no whole chunk" short 'short is cut off.*record it again'
refused "a text" "$stored/program.c" 'is not a trace.*name a file from ptdump record'
refused "a program" "$build/ptdump" 'an ELF file; name the trace'
refused "a compressed recording" packed 'gzip; unpack it first'
refused "a directory" "$stored" 'is a directory'

head -c -1 "$stored/v1.ptm" >cut.ptm
run ptdump insn --ips cut.ptm
same "without its last byte, it has all its trace" out "$stored/v1.ips"
like "and says what happened" "$(cat err)" 'cut.ptm is cut off, and is used up to its last whole chunk'
cp "$stored/v1.ptm" flipped
printf X | dd of=flipped bs=1 seek=70 conv=notrunc status=none
like "info finds damage" "$(ptdump info flipped 2>&1 | paste -s)" '1 damaged chunk.*damaged at byte 16'
done_testing
