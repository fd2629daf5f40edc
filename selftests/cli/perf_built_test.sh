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
is "what snapshots share counts once" "$(flow snapshots.data)" "9 0 0"

echo "aux 250 0 10 10 0 0 4" | cat shared - | build partial.data sched
like "trace that VMX kept out is told" "$(ptdump stat partial.data 2>&1)" 'VMX was on'
echo "lost 250 0 10 10 77" | cat shared - | build lost.data sched
like "lost records are told" "$(ptdump stat lost.data 2>&1)" 'were lost while'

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
	'schedpiped compressed2.data' loss.data snapshots.data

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
patch large.data 240 '\10\0\200'
fails "too many event ids" 1 'event ids, which is the limit' capped stat large.data

done_testing
