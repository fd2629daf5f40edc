#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# The packet listing: ranges, standard input, JSON, sideband and bad input.
# shellcheck source=selftests/tap.sh
. "$(dirname "$0")/../tap.sh"
cd "$tmp" || exit 1

# bytes HEX...
bytes() {
	for byte; do
		printf %b "\\0$(printf %o "0x$byte")"
	done
}

# words HEX...: little-endian, of 64 bits.
words() {
	for word; do
		for bits in 0 8 16 24 32 40 48 56; do
			bytes "$(printf %x $((0x$word >> bits & 255)))"
		done
	done
}

psb() {
	bytes 2 82 2 82 2 82 2 82 2 82 2 82 2 82 2 82
}

# names ARGUMENT...: the offset and name of each packet, on one line.
names() {
	ptdump "$@" | sed 's/^0*\([0-9a-f][0-9a-f]*\)  \([^ ]*\).*/\1:\2/' | paste -s -d ' '
}

{
	bytes 6 && psb && bytes 19 0 1 0 0 0 0 0 99 1 2 23 71 0 10 0 0 0 0 0 1a 2d 34 12
	psb && bytes 19 0 2 0 0 0 0 0 2 23 1
} >trace.pt
second='29:psb 39:tsc 41:psbend 43:tip.pgd'
all="1:psb 11:tsc 19:mode.exec 1b:psbend 1d:tip.pge 24:pad 25:tnt.8 26:tip $second"

is "it starts at the first PSB" "$(names trace.pt)" "$all"
is "--no-sync at the first byte" "$(names --no-sync trace.pt)" "0:tnt.8 $all"
is "FROM, from which offsets count" "$(names trace.pt:0x20)" "9:psb 19:tsc 21:psbend 23:tip.pgd"
is "FROM-TO" "$(names trace.pt:1-0x1d)" "0:psb 10:tsc 18:mode.exec 1a:psbend"
is "a range without a PSB" "$(names --no-sync trace.pt:0x25-0x29)" "0:tnt.8 1:tip"
cp trace.pt named:5
is "a name that looks like a range" "$(names named:5)" "$all"
fails "an empty range" 2 'TO must be above FROM' ptdump trace.pt:8-8
fails "one past the end" 1 'choose a lower FROM' ptdump trace.pt:0x1000
fails "one that is none" 2 'no range' ptdump trace.pt:1x

is "standard input" "$(names - <trace.pt)" "$all"
is "a pipe that brings a byte at a time" "$(dd if=trace.pt bs=1 2>/dev/null | names -)" "$all"
is "a range of a pipe" "$(dd if=trace.pt 2>/dev/null | names -- -:0x29-0x41)" "0:psb 10:tsc"
mkfifo live seen
ptdump - <live >seen &
exec 3>live 4<seen
cat trace.pt >&3
is "packets show before the pipe ends" "$(head -n 1 <&4)" "0000000000000001  psb"
exec 3>&- 4<&-
wait

cat >wanted <<-EOF
	02820282028202820282028202820282  psb
	1900010000000000                  tsc        100                       tsc  +100
	9901                              mode.exec  cs.l                      em   64-bit
	0223                              psbend
	71001000000000                    tip.pge    3: 0000000000001000       ip   0000000000001000
	1a                                tnt.8      !.!
	2d3412                            tip        1: ????????????1234       ip   0000000000001234
EOF
ptdump --no-offset --raw --no-pad --lastip --exec-mode --time --time-delta trace.pt:0-0x29 >got
same "Intel's columns, to the space" got wanted
is "--no-timing" "$(names --no-timing trace.pt)" "$(echo "$all" | sed 's/ [0-9]*:tsc//g')"
is "--quiet" "$(ptdump --quiet trace.pt 2>&1; echo $?)" 0
like "--cpu auto" "$(names --cpu auto trace.pt)" "$all"
like "an unknown CPU" "$(names --cpu 6/1 trace.pt)" '^\[0: failed to determine errata'
fails "--time with --tcal" 2 'choose one' ptdump --time --tcal trace.pt

{ psb && bytes 2 23 2 ff 6 && psb && bytes 2d 0; } >bad.pt
is "a bad packet costs the rest up to a PSB" "$(names bad.pt 2>messages)" \
	"0:psb 10:psbend [12: error decoding packet: unknown opcode] 15:psb"
like "a cut one is told" "$(cat messages)" 'cut off inside the packet at offset 0x25'
run ptdump --strict bad.pt
is "--strict" "$status" 3
: >empty.pt
fails "an empty file" 1 'is empty' ptdump empty.pt
fails "a foreign one" 1 'not a trace|no PSB' ptdump ./wanted
fails "a foreign pipe" 1 'no PSB' sh -c 'echo text | ptdump -'

{
	psb && bytes 2 73 1 2 0 3 0 59 4 2b 2 3 20 0 99 21 2 43 1 1 0 0 0 0 2 c8 1 0 0 0 0 2 23
	bytes 2 a3 5 0 0 0 0 0 1d 2 92 7 0 0 0 2 c2 1 0 0 0 2 0 0 0 2 22 80 10 2 e2
	bytes 2 a2 12 1 0 0 0 2 c3 88 9 0 0 0 0 0 0 0 2 13 1 e 2 53 0 8 0 0 0 0 0 0 0
	bytes d9 40 3 5 0 2 63 81 c 6 0 0 0 2 33 2 f3 2 83 2 ff
} >kinds.pt
cat >wanted <<-'EOF'
	"psb"
	"tma","ctc":513,"fast_counter":3
	"mtc","ctc":4
	"cyc","cycles":5
	"cbr","ratio":32
	"mode.tsx","in_transaction":true,"abort":false
	"pip","cr3":"0x1000","non_root":true
	"vmcs","vmcs":"0x1000"
	"psbend"
	"tnt.64","branches":".!"
	"fup","ip_bytes":0,"ip":null
	"ptw","width":4,"value":"0x7","fup":true
	"mwait","hints":1,"extensions":2
	"pwre","state":2,"sub_state":1,"hardware":true
	"exstop","fup":true
	"pwrx","last_state":2,"deepest_state":3,"wake_reason":1
	"mnt","value":"0x9"
	"cfe","type":1,"name":"intr","vector":14
	"evd","type":0,"name":"cr2","value":"0x8"
	"trig","triggers":3,"multiple":false,"count":5
	"bbp","type":1,"width":4
	"bip","id":1,"value":"0x6"
	"bep"
	"ovf"
	"stop"
	"error":"unknown opcode"
EOF
ptdump --json kinds.pt | sed 's/\([:,]\) /\1/g; s/^{"offset":[0-9]*,//; s/^"packet"://; s/,"size":[0-9]*//; s/}$//' >got
same "--json has each kind of packet" got wanted

# A header is size, misc and type; each record ends in pid and tid, time and CPU.
{
	words 0030200000000003 0000000b0000000a 0000005b1b6873 0000000b0000000a 0 1
	words 002020000000000e 0000000b0000000a 1180 1
	words 0008000000000044
} >first
words 003800000000000b 40 8 1 0000000b0000000a 10c0 2 0020000000000002 1 2 3 >second
sideband() {
	ptdump --pevent:sample-type 0x86 --pevent:time-zero 0x1000 --pevent:kernel-start 1 "$@"
}
cat >wanted <<-'EOF'
	psb
	first:0000000000000000  0000000000000000  PERF_RECORD_COMM.EXEC  a/b, sh\x1b[  { a/b 0 cpu-1 }
	second:0000000000000000  00000000000000c0  PERF_RECORD_AUX.TRUNCATED  40, 8, 1  { a/b 10c0 cpu-2 }
	[second:0000000000000038 sideband error: decoder out of sync]
	tsc        100
	mode.exec  cs.l
	psbend
	first:0000000000000030  0000000000000180  PERF_RECORD_SWITCH.OUT  { a/b 1180 cpu-1 }
	first:0000000000000050  UNKNOWN (44, 0)  { }
EOF
sideband --no-offset --sb --sb:filename --sb:offset --sb:time --pevent first \
	--pevent:secondary second trace.pt:0-0x1d >got
same "sideband comes between the packets, by time" got wanted
is "--sb:verbose, of a range, and earlier" \
	"$(sideband --sb:verbose --pevent:sample-type 0 --pevent:sample-config 1:0x86 \
		--pevent:tsc-offset 0x80 --pevent first:0x30-0x50 --no-offset trace.pt:0-0x19 | tr -d '\n')" \
	"psbPERF_RECORD_SWITCH.OUT  pid: a  tid: b  time: 1180  cpu: 1tsc        100"
is "without --sb it is not shown" "$(sideband --pevent first trace.pt; echo $?)" "$(ptdump trace.pt; echo 0)"
fails "a missing sideband file" 1 'check what --pevent names' ptdump --pevent none trace.pt

done_testing
