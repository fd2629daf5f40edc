#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# The index, time windows, snapshots, and the groupings of top.
# timeout: 900
. "$(dirname "$0")/../tap.sh"
need_program jq

"$top/selftests/machine/ptmod-vm" --share "$tmp" -c "cd '$tmp' &&
	ptdump record -q --lossless -o whole.ptm -- '$workloads/phases' &&
	ptdump record -q --flight=64K --trigger enter:mark -o flight.ptm -- '$workloads/phases'" ||
	bail_out "cannot record"
cd "$tmp" || exit

# ask FILTER COMMAND...
ask() {
	filter=$1
	shift
	ptdump "$@" --json | jq -r "$filter"
}

pieces() {
	ptdump "$@" --stats 2>&1 >/dev/null | sed -n 's/^decoded:.* in \([0-9]*\) pieces.*/\1/p'
}

ptdump calls -f second_phase whole.ptm >phase
window=--time=$(sed -n '300000p; 305000p' phase | awk '{ print $1 }' | paste -s -d ,)
late=--time=$(tail -n 1 phase | awk '{ print $1 }'),

is "--time keeps the callers" \
	"$(ask 'select(.type == "call" and .earlier) | .function' calls "$window" whole.ptm |
		grep -x -e main -e '.*_phase' -e spin | xargs)" "main second_phase spin"
is "and counts only its own instructions" "$(ask '[.rows[].self] | add' top "$window" whole.ptm)" \
	"$(ask .instructions top --self "$window" whole.ptm)"

helper=$(ask 'select(.type == "call") | .tid' calls -f helper -d 1 whole.ptm)
main=$(ask 'select(.type == "call") | .tid' calls -f main -d 1 whole.ptm | head -n 1)
questions() {
	ptdump calls "$window" --pid "$main" whole.ptm
	ptdump top --json "$window" --tid "$main" whole.ptm
	ptdump calls "$late" --tid "$helper" whole.ptm
	ptdump calls "$window" whole.ptm
	ptdump calls "$late" whole.ptm
	ptdump top --json "$window" whole.ptm
	ptdump calls -f rare -d 1 whole.ptm
	ptdump latency --json rare whole.ptm
	ptdump latency --json parked whole.ptm
	ptdump crash whole.ptm
	ptdump crash --tid "$helper" whole.ptm
	ptdump export --format folded -f rare whole.ptm
}

questions >wanted 2>&1
unlike "each question is a good one" "$(grep "^Try " wanted)" .
all=$(pieces calls -f rare whole.ptm)
chmod 640 whole.ptm
check "ptdump index" test "$(ask .checkpoints index whole.ptm)" -ge 4
questions >got 2>&1
same "an index changes no answer" got wanted
check "and is used" test "$(pieces calls -f rare whole.ptm)" -lt "$all"
check "it takes under 2% of the trace" \
	test $(($(wc -c <whole.ptm.idx) * 50)) -lt "$(ask .trace_bytes stat whole.ptm)"
is "and is as private" "$(stat -c '%a %u %g' whole.ptm.idx)" "$(stat -c '%a %u %g' whole.ptm)"

# refused WHAT REGEX: the answer is right, with a warning.
ptdump latency rare whole.ptm >wanted
refused() {
	ptdump latency rare whole.ptm >got 2>warning
	same "$1: the answer stays" got wanted
	like "$1: it says why" "$(cat warning)" "whole.ptm.idx is not used: .*$2"
}

cp whole.ptm.idx good
size=$(wc -c <good)
for offset in 0 9 $((size / 2)) $((size - 1)); do
	cp good whole.ptm.idx
	byte=$(od -An -tu1 -j "$offset" -N 1 good)
	# shellcheck disable=SC2059
	printf "\\$(printf %o $((byte ^ 1)))" | dd of=whole.ptm.idx bs=1 seek="$offset" conv=notrunc status=none
	refused "damage at $offset" damaged
done
head -c $((size / 2)) good >whole.ptm.idx
refused "a cut index" damaged
: >whole.ptm.idx
refused "an empty one" damaged
like "a window of one process asks for it too" "$(ptdump calls "$window" --pid "$main" whole.ptm 2>&1 >/dev/null)" \
	"is not used: .*damaged"
cp good whole.ptm.idx
touch -r whole.ptm times
dd if=whole.ptm of=whole.ptm bs=1 count=1 conv=notrunc status=none
touch -r times whole.ptm
refused "a trace written since, with its old time" stale
fails "standard input has no index" 1 "can have no index" sh -c 'ptdump index - <whole.ptm'

rm whole.ptm.idx

ptdump calls -j1 whole.ptm | cksum >wanted
ptdump calls -j3 whole.ptm | cksum >got
same "calls prints the same on three workers" got wanted

ask '.rows[] | select(.function and .self > 0) | "\(.function) \(.self)"' top --self whole.ptm | sort >wanted
ask '.rows[] | select(.function) | "\(.function) \(.self)"' top whole.ptm | sort >got
is "top has each row of top --self" "$(comm -23 wanted got)" ""
is "--callers" "$(ask '.rows[] | "\(.function):\(.calls)"' top --callers leaf whole.ptm | xargs)" \
	"spin:1200000 rare:5200"
is "whose totals add up" "$(ask '[.rows[].total] | add' top --callers spin whole.ptm)" \
	"$(ask '.rows[] | select(.function == "spin") | .total' top whole.ptm)"
fails "a function that never ran has no callers" 1 "no function called" ptdump top --callers none whole.ptm
for tid in $(ask '.rows[].tid' top --by thread whole.ptm); do
	is "--by thread" "$(ask ".rows[] | select(.tid == $tid) | .self" top --by thread whole.ptm)" \
		"$(ask .instructions stat --tid "$tid" whole.ptm)"
done
is "which has two rows" "$(ask '.rows | length' top --by thread whole.ptm)" 2
for option in --self --total; do
	is "--by object $option" \
		"$(ask '.rows[] | select(.object | endswith("/phases")) | .self' top --by object $option whole.ptm)" \
		"$(ask '[.rows[] | select(.object | endswith("/phases")) | .self] | add' top --self whole.ptm)"
done

is "the snapshots add up" \
	$(($(ask .instructions stat --snapshot 1 flight.ptm) + $(ask .instructions top --snapshot 2 flight.ptm))) \
	"$(ask .instructions stat flight.ptm)"
is "each ends in its own phase, and has no frame of the other" "$(for n in 1 2; do
	ask 'select(.function // "" | endswith("_phase")) | .function' calls --snapshot $n flight.ptm | sort -u
done | xargs)" "first_phase second_phase"
is "no call lasts from one into the next" \
	"$(ask 'select(.type == "return" and .function == "mark") | .unfinished' calls flight.ptm | xargs)" "true true"
tips() {
	ptdump packets "$@" flight.ptm 2>/dev/null | grep -c ' tip '
}
check "each has packets" test "$(tips --snapshot 1)" -gt 0 -a "$(tips --snapshot 2)" -gt 0
is "and those add up" $(($(tips --snapshot 1) + $(tips --snapshot 2))) "$(tips)"
is "info lists the one" "$(ask '.snapshots | length' info --snapshot 2 flight.ptm)" 1
fails "there is no third" 1 "choose from 1 to 2" ptdump top --snapshot 3 flight.ptm
fails "and none in a plain recording" 1 "has no snapshots" ptdump calls --snapshot 1 whole.ptm
done_testing
