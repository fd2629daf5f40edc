#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# What all commands share: help, usage, exit codes, output, gaps and progress.
# timeout: 900
. "$(dirname "$0")/../tap.sh"
. "$top/selftests/cli/samples.sh"

commands='stat insn calls top latency crash cover export'

# each COMMAND ARGUMENT...: runs it with what else it needs.
each() {
	name=$1
	shift
	case $name in
	latency) ptdump latency --list '*' "$@" ;;
	export) ptdump export --format folded "$@" ;;
	cover) ptdump cover --format drcov "$@" ;;
	*) ptdump "$name" "$@" ;;
	esac
}

# on_terminal COMMAND: what it shows there.
on_terminal() {
	script -qc "$1" /dev/null </dev/null
}

for command in $commands; do
	fails "$command refuses an unknown option" 2 "did you mean --jobs" each "$command" --jbos 2
	fails "and a missing file" 1 "$tmp/none" each "$command" "$tmp/none"
	fails "and a full disk" 1 'No space left.*write elsewhere' each "$command" -o /dev/full covered.ptm
done
ptdump --help | sed -n 's/^  \([a-z][a-z]*\)   *.*/.B \1/p' | sort >"$tmp/wanted"
grep -Fxf "$tmp/wanted" "$top/Documentation/man/ptdump.1" | sort -u >"$tmp/got"
same "ptdump(1) lists every command" "$tmp/got" "$tmp/wanted"
ptdump top -h >"$tmp/wanted"
ptdump help top >"$tmp/got"
same "help COMMAND" "$tmp/got" "$tmp/wanted"
like --version "$(ptdump --version)" '^ptdump [0-9]+\.[0-9]+\.[0-9]+$'
fails "no command" 2 'name a command' ptdump
fails "a mistyped command" 2 "did you mean 'ptdump latency'" ptdump latancy
fails "one operand too many" 2 "does not expect 'b'" ptdump stat a b
fails "a missing value" 2 '--tid needs a value' ptdump stat --tid
fails "a value for a flag" 2 'takes no value' ptdump stat --json=yes
for bad in --jobs=257 --engine=quick --tid=-1 --cr3=x --time=2ms,1ms --time=1ms --last=5x --cpu=6 \
	--image=code --addr-filter=0x2-0x1 --mtc-freq=16 --min-time=-1 --depth=0; do
	fails "$bad" 2 "^ptdump: ${bad%=*} takes .*, not '${bad#*=}'" ptdump calls "$bad" covered.ptm
done
fails "--time with --last" 2 'either --time or --last' ptdump stat --time 0, --last 1s covered.ptm
fails "a time after the end" 0 'starts after' ptdump stat --time 100m, covered.ptm
fails "a filter that leaves nothing" 0 'nothing that ran matches' ptdump insn --tid 1 covered.ptm
fails "export without a format" 2 'choose a --format' ptdump export covered.ptm

ptdump top covered.ptm >"$tmp/wanted"
ptdump top - <covered.ptm >"$tmp/got"
same "standard input" "$tmp/got" "$tmp/wanted"
cp covered.ptm "$tmp/trace.ptm"
(cd "$tmp" && rm got && ptdump top -o got)
same "the default trace, and -o" "$tmp/got" "$tmp/wanted"
run ptdump cover --object nothing -o "$tmp/got" covered.ptm
same "a failure leaves the old output" "$tmp/got" "$tmp/wanted"
run ptdump calls -f nothing -o "$tmp/got" covered.ptm
same "and so does one at the very end" "$tmp/got" "$tmp/wanted"
is "and nothing beside it" "$(find "$tmp" -name '*.tmp')" ""
fails "-o never replaces the trace" 2 'would replace the trace' ptdump top -o "$tmp/trace.ptm" "$tmp/trace.ptm"
fails "an output that cannot be made" 1 'cannot write to' ptdump top -o "$tmp/no/such" covered.ptm
ptdump insn --ips -j1 requests.ptm | cksum >"$tmp/wanted"
ptdump insn --ips -j2 -o "$tmp/long" requests.ptm
cksum <"$tmp/long" >"$tmp/got"
check "the output is long enough for write-behind" [ "$(wc -c <"$tmp/long")" -gt $((2 << 20)) ]
fails "a limit that only the writing thread meets" 1 'File too large' \
	prlimit --fsize=$((2 << 20)) ptdump insn --ips -j2 -o "$tmp/long" requests.ptm
same "long output to a file equals that to a pipe" "$tmp/got" "$tmp/wanted"

for command in insn calls latency export; do
	{ each $command million.ptm 2>"$tmp/err"; echo $? >"$tmp/status"; } | head -c 1 >/dev/null
	is "$command | head ends quietly" "$(cat "$tmp/status" "$tmp/err")" 0
done
{ ptdump export --format perfetto million.ptm 2>"$tmp/err"; echo $? >"$tmp/status"; } | head -c 1 >/dev/null
is "and so does a timeline" "$(cat "$tmp/status" "$tmp/err")" 0
like "a terminal is spared binary output" "$(on_terminal "ptdump export --format perfetto covered.ptm")" \
	'not for a terminal'
like "and gets one screen of top" "$(on_terminal "ptdump top covered.ptm" | sed -n 32p)" 'limit 0 shows all'

# A reader that waits makes the work long on any machine.
slowly="ptdump insn --ips -j1 million.ptm | { head -c 1 && sleep 0.7 && cat; } >/dev/null"
on_terminal "$slowly" | tr '\r\033' '\nE' >"$tmp/screen"
like "long work shows progress on a terminal" "$(cat "$tmp/screen")" '^decoding: +[0-9]+% of [0-9]+ MB'
is "and clears it" "$(tail -n 1 "$tmp/screen")" 'E[K'
is "but shows none elsewhere" "$(sh -c "$slowly" 2>&1)" ""

run ptdump stat --stats --strict -j2 million.ptm
is "--strict passes a trace without gaps" "$status" 0
like "--stats tells libipt's share" "$(cat "$tmp/err")" '^libipt: +[0-9.]+% of the trace'
like "and the workers'" "$(cat "$tmp/err")" '^workers: +2, with shares of [0-9]+% [0-9]+%$'

# Raw trace of a program, with the code of the program but not of its libraries.
ptdump export --format raw -o "$tmp/raw.pt" requests.ptm 2>/dev/null
raw=$(find "$tmp" -name 'raw*.pt*' -printf '%s %p\n' | sort -rn | head -n 1 | cut -d ' ' -f 2-)
base=$(ptdump cover --format drcov --object requests requests.ptm | sed -n 5p | cut -d ' ' -f 2 | tr -d ,)
set -- --elf "$workloads/requests@$base" "$raw"
for command in $commands; do
	run each "$command" "$@"
	like "missing code gives $command one summary that says what to do" \
		"$status $(grep -c gap "$tmp/err") $(grep gap "$tmp/err")" '^0 1 ptdump: the results lack .*--elf'
	run each "$command" --strict "$@"
	is "and status 3 under --strict" "$status" 3
done
gaps=$(ask .gaps stat "$@" 2>/dev/null)
is "insn marks each gap" "$(ptdump insn "$@" 2>/dev/null | grep -c '^\[gap: ')" "$gaps"
is "and so does calls" "$(ptdump calls "$@" 2>/dev/null | grep -c '\[gap: ')" "$gaps"
slices "$@" 2>/dev/null >"$tmp/slices"
is "and the timeline, whose slices still nest" \
	"$(grep -c '|0|.*|\[gap: ' "$tmp/slices") $(grep -c ^wrong "$tmp/slices")" "$gaps 0"

middle=$(ptdump "$raw" | awk '$2 == "tnt.8" && ++count == 30000 { print $1 }')
head -c 64 /dev/zero | tr '\0' '\002' | dd of="$raw" bs=1 seek=$((0x$middle)) conv=notrunc 2>/dev/null
run ptdump insn --ips "$@"
like "a corrupt stretch joins the same summary" "$(wc -l <"$tmp/err") $(cat "$tmp/err")" '^1 .*corrupt there'
sort -u "$tmp/out" >"$tmp/got"
ptdump top --by ip --csv requests.ptm | cut -d , -f 1 | comm -12 - "$tmp/got" >"$tmp/ran"
same "and gives no address that did not run" "$tmp/got" "$tmp/ran"
like "a stripped program has addresses for names" "$(ptdump top variants.ptm 2>&1)" \
	' stacks-stripped\+0x[0-9a-f]+  stacks-stripped$'
done_testing
