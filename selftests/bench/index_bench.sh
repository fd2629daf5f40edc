#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# timeout: 3600
# The index of the 2 GB recording, or of $PTMOD_BENCH_TRACE.
. "$(dirname "$0")/bench.sh"
need_program jq

trace=${PTMOD_BENCH_TRACE:-$("$top/selftests/bench/large-trace" 2g)} || bail_out "cannot record 2 GB"
ln -s "$(readlink -f "$trace")" "$tmp/t.ptm"
cd "$tmp" || exit

measure 1 top "ptdump top -j1 t.ptm" index "ptdump index -j1 t.ptm"
bytes=$(ptdump info --json t.ptm | jq .trace_bytes)
diag "$bytes bytes: top $(ms top) ms, $(kib top) KiB; index $(ms index) ms"
target "index, times top's time" "$(ratio "$(ms index)" "$(ms top)")" at-most 1.3
target "index, percent of the trace" "$(ratio $(($(wc -c <t.ptm.idx) * 100)) "$bytes")" at-most 2
target "index, peak MiB of memory" "$(ratio "$(kib index)" 1024)" at-most 512

# The smallest of the functions that are called and return once; and a millisecond in the middle.
rare=$(ptdump top --json t.ptm | jq -r '[.rows[] | select(.calls == 1 and .self == .total and
	.self > 5 and (.function | test("^[a-z_]+$")) and (.function | test("exit") | not))][-1].function')
at=$(ptdump crash --json t.ptm | jq '.time_ns / 2 | floor')
at=$(ptdump insn --json --time "${at}ns," t.ptm | grep -m 1 '"time_ns"' | jq .time_ns)
window="calls -j1 --time ${at}ns,$((at + 1000000))ns t.ptm"
pid=$(ptdump calls --json --time "${at}ns,$((at + 1000000))ns" t.ptm | jq -s '.[0].pid')
measure 3 process "ptdump $window --pid $pid" window "ptdump $window" crash "ptdump crash -j1 t.ptm" \
	rare "ptdump latency -j1 $rare t.ptm"
for job in window process crash rare; do
	diag "$job: $(ms $job) ms, $(kib $job) KiB"
	target "$job, top's time over its own" "$(ratio "$(ms top)" "$(ms $job)")" at-least 50
done

rm t.ptm.idx
# shellcheck disable=SC2086
ptdump $window >wanted
same "the window is the same without the index" window.out wanted
check "and has calls" test -s wanted
# shellcheck disable=SC2086
ptdump $window --pid "$pid" >wanted
same "so it is for one process" process.out wanted
ptdump latency "$rare" t.ptm >wanted
same "so is the latency" rare.out wanted
done_testing
