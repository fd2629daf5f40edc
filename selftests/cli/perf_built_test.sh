#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# perf.data files that are built here: forms of other perf versions, losses, damage and limits.
# shellcheck source=selftests/tap.sh
. "$(dirname "$0")/../tap.sh"
cd "$tmp" || exit 1

# build FILE [OPTION...]: from the records on standard input.
build() {
	"$build/selftests/cli/perf_file_tool" "$@" || bail_out "cannot build $1"
}

# Two programs for address 0x1000: some NOPs and a SYSCALL.
printf '\220\220\017\005' >three
printf '\220\220\220\220\017\005' >five

tsc() {
	printf '19 %x %x 0 0 0 0 0' $(($1 % 256)) $(($1 / 256))
}

# 28 bytes.
psb() {
	echo "2 82 2 82 2 82 2 82 2 82 2 82 2 82 2 82 $(tsc "$1") 99 1 2 23"
}

# 16 bytes.
runs() {
	echo "$(tsc "$1") 71 0 10 0 0 0 0 1"
}

# flow FILE: the instructions of processes 10 and 20, and the gaps.
flow() {
	for pid in 10 20; do
		ptdump insn --ips --pid $pid "$1" 2>/dev/null | wc -l
	done | paste -s -d ' ' | tr '\n' ' '
	ptdump stat --json "$1" 2>err | sed -n 's/.*"gaps": *\([0-9][0-9]*\).*/\1/p'
}

cat >tasks <<-EOF
	comm 0 0 10 10 three
	map 0 0 10 10 1 $tmp/three
	comm 0 0 20 20 five
	map 0 0 20 20 1 $tmp/five
EOF
cat tasks - >shared <<-EOF
	start 100 0 10 10
	sched 300 0 0 20
	sched 500 0 0 10
	trace 900 0 -1 -1 0 $(psb 110) $(runs 200) $(runs 400) 19
	trace 900 0 -1 -1 61 58 2 0 0 0 0 0 71 0 10 0 0 0 0 1
EOF
for form in '' piped compressed compressed2 'piped compressed2'; do
	# shellcheck disable=SC2086 # Words.
	build "sched$form.data" sched $form <shared
	is "switches from sched_switch, and a packet across padding${form:+: $form}" \
		"$(flow "sched$form.data")" "6 5 0"
done
like "the CPU's model in the words of newer versions" "$(ptdump info sched.data 2>&1)" ' 6/143/8$'

sed 's/^sched \(...\) 0 0 \(..\)/start \1 0 \2 \2/' shared | build blind.data no-switches
like "a shared CPU without switches is told" "$(ptdump stat blind.data 2>&1)" 'no-switch-events'

cat tasks - <<-EOF | build loss.data per-thread
	trace 900 -1 10 10 0 $(psb 110) $(runs 200) 71 0 0 0 0 1 $(psb 300) $(runs 400)
	aux 250 -1 10 10 0 45 1
	trace 900 -1 20 20 0 $(psb 110) $(runs 200)
	trace 900 -1 20 20 4096 0 10 0 1 $(psb 300) $(runs 400)
EOF
is "no flow is made up across a full ring or a hole in it" "$(flow loss.data)" "6 10 2"
fails "and both fail --strict" 3 'ring' ptdump stat --strict loss.data
ptdump export -o again.data --pid 20 loss.data 2>/dev/null
is "an export keeps the loss" "$(flow again.data)" "0 10 1"
ptdump export -o again.pt --pid 20 loss.data 2>/dev/null
fails "a raw one as an overflow" 3 overflow ptdump insn --ips --strict --image five@0x1000 again.pt
is "with the flow on both sides" "$(wc -l <"$tmp/out")" 10

cat tasks - <<-EOF | build snapshots.data per-thread snapshot
	trace 250 -1 10 10 0 0 0 1 $(psb 110) $(runs 200)
	trace 450 -1 10 10 0 $(psb 110) $(runs 200) $(psb 300) $(runs 400)
	trace 460 -1 10 10 0 10 0 0 0 0 1 $(psb 300) $(runs 400)
	trace 900 -1 10 10 0 1 $(psb 700) $(runs 800)
EOF
is "what snapshots share counts once, and what lies between is a gap" \
	"$(flow snapshots.data)" "9 0 1"

# story FILE: a letter for each run of process 10's program, and for each gap its cause.
story() {
	ptdump insn --pid 10 "$1" 2>/dev/null | sed -n 's/.*syscall.*/x/p; s/.*gap.*\(paused\|full\).*/\1/p' |
		paste -s -d ' '
}

cat tasks - <<-EOF | build unwrapped.data per-thread snapshot
	trace 250 -1 10 10 0 $(psb 110) $(runs 200)
	trace 450 -1 10 10 44 $(runs 400)
EOF
is "snapshots of a ring that has not wrapped join" "$(story unwrapped.data)" "x x"

cat tasks - >travels <<-EOF
	start 100 0 10 10
	start 300 1 10 10
	switch 500 0 10 10
	switch 700 1 10 10
EOF
cat travels - <<-EOF | build wrapped.data snapshot
	trace 900 0 -1 -1 0 $(psb 110) $(runs 200) $(runs 600)
	trace 900 1 -1 -1 77 0 1 $(psb 750) $(runs 800)
EOF
is "a thread's visit to a CPU whose ring has wrapped is a gap at that place" \
	"$(story wrapped.data)" "x full x full x"
cat travels - <<-EOF | build filled.data
	trace 900 0 -1 -1 0 $(psb 110) $(runs 200) $(runs 600)
	trace 900 1 -1 -1 0 $(psb 310) $(runs 400) 0 0 0 0 $(psb 750) $(runs 800)
	aux 450 1 10 10 0 48 1
EOF
is "so is the end of a visit to a CPU whose ring was full" "$(story filled.data)" "x x full x full x"

cat tasks - >three-runs <<-EOF
	start 100 0 10 10
	trace 900 0 -1 -1 0 $(psb 160) $(runs 200) $(runs 250) $(runs 600)
EOF
printf '%s 0 10 10\n' 'resume 150' 'pause 300' 'pause 350' 'resume 550' 'pause 700' >actions
for form in '' piped; do
	cat three-runs actions | build paused.data pausing start-paused $form
	is "each pause is a gap${form:+: $form}" "$(story paused.data)" "paused x x paused x paused"
done
fails "which fails --strict" 3 aux-action ptdump stat --strict paused.data
ptdump export -o again.data paused.data 2>/dev/null
is "an export keeps the gaps" "$(story again.data)" "full x x full x full"
build paused.data pausing <three-runs
is "without samples, any new start of tracing may follow a pause" "$(story paused.data)" \
	"x paused x paused x paused"
cat travels - <<-EOF | build paused.data pausing
	pause 310 1 10 10
	trace 900 0 -1 -1 0 $(psb 110) $(runs 200) $(runs 600)
	trace 900 1 -1 -1 0 $(psb 305)
EOF
is "a return to a CPU that is still paused is a gap" "$(story paused.data)" "x paused x paused"

cat shared - <<-EOF | build injected.data sched
	guest exec 150 0 10 10
	guest switch 350 0 10 10
	guest comm 360 0 20 20 intruder
EOF
is "a guest's sideband does not apply to the host" "$(flow injected.data)" "6 5 0"
unlike "nor do its names" "$(ptdump info --all injected.data)" intruder

echo "aux 250 0 10 10 0 0 4" | cat shared - | build partial.data sched
like "trace that VMX kept out is told" "$(ptdump stat partial.data 2>&1)" 'VMX was on'

# Process 10 runs before, in and after a loss. Process 20 is the same until it executes again.
cat tasks - >losing <<-EOF
	trace 900 -1 10 10 0 $(psb 110) $(runs 200) $(psb 390) $(runs 400) $(psb 690) $(runs 700)
	trace 900 -1 20 20 0 $(psb 110) $(runs 200) $(psb 690) $(runs 700)
	repeat 100 comm 300 -1 10 10 three
EOF
cat losing - <<-EOF | build lost.data per-thread
	lost 500 -1 10 10 77
	exec 600 -1 20 20
	map 610 -1 20 20 1 $tmp/five
	total-lost 0 -1 0 0 77
EOF
like "lost records are a gap until a process's next exec" "$(flow lost.data)" '^3 10 [1-9]'
like "and are told of" "$(cat err)" 'were lost while'
echo "total-lost 0 -1 0 0 77" | cat losing - | build end.data per-thread
like "likewise at the end, without a LOST record" "$(flow end.data)" '^3 5 [1-9]'

# patch FILE OFFSET BYTES
patch() {
	# shellcheck disable=SC2059 # The bytes are escapes.
	printf "$3" | dd of="$1" bs=1 seek="$2" conv=notrunc 2>/dev/null
}

build killed.data <shared
patch killed.data 48 '\0\0'
like "a file of a perf that was killed is read" "$(flow killed.data; cat err)" 'did not end well'

build foreign.data foreign <shared
fails "another CPU's trace" 1 'not Intel PT' ptdump stat foreign.data
build empty.data <tasks
fails "no trace" 1 'holds no trace' ptdump stat empty.data
cp sched.data swapped.data
patch swapped.data 0 2ELIFREP
fails "a big-endian file" 1 'big-endian' ptdump stat swapped.data

check "a cut at any byte, or a damaged one, gives an error or a warning and no made-up trace" \
	"$build/selftests/cli/perf_damage_tool" sched.data schedpiped.data schedcompressed.data \
	'schedpiped compressed2.data' loss.data snapshots.data wrapped.data paused.data

capped() {
	prlimit --as=1000000000 --cpu=10 ptdump "$@"
}

# refused NAME RECORDS [OPTION...]
refused() {
	name=$1 records=$2
	shift 2
	{ grep -v ^trace shared && echo "$records" && grep ^trace shared; } | build large.data "$@"
	fails "too many $name" 1 "$name, which is the limit" capped stat large.data
}

refused events 'lost 1 0 1 1 1' events=16385
refused rings 'repeat 16385 trace 1 i -1 -1 0 0'
refused 'buffers of trace' 'repeat 2097153 trace 1 0 -1 -1 i 0'
refused 'losses of trace' 'repeat 1048577 aux i 0 1 1 i 1 1' compressed bulk
refused threads 'repeat 1048577 comm i 0 i i name' compressed bulk
refused mappings 'repeat 2097153 map i 0 10 10 i /file' compressed bulk
refused 'times its size' 'repeat 3000000 lost 1 0 1 1 1' compressed bulk

cp sched.data large.data
truncate -s 9M large.data
patch large.data 248 '\10\0\200'
fails "too many event ids" 1 'event ids, which is the limit' capped stat large.data

done_testing
