#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# The exact count of every address, and the list of all, beside libipt.
. "$(dirname "$0")/bench.sh"
need_corpus

ROUNDS=5

# count NAME CASE: sets $cold and $warm to the ratios.
count() {
	"$tools/libipt_tool" counts "$2" >"$tmp/wanted"
	measure $ROUNDS libipt "$tools/libipt_tool block $2" \
		cold "ptdump top --by ip --csv -j1 $(operands "$2")"
	same "$1: the cold counts are libipt's" "$tmp/cold.out" "$tmp/wanted"

	"$tools/warm_tool" "$2" $ROUNDS >"$tmp/warm"
	sed 1d "$tmp/warm" >"$tmp/warm.out"
	same "$1: the warm counts are libipt's" "$tmp/warm.out" "$tmp/wanted"

	warm_libipt=$("$tools/libipt_tool" warm "$2") || bail_out "libipt failed"

	cold=$(ratio "$(ms libipt)" "$(ms cold)")
	warm=$(ratio "$warm_libipt" "$(head -n 1 "$tmp/warm")")
	diag "$1: cold, libipt $(ms libipt) ms, ptdump $(ms cold) ms, $cold times, $(kib cold) KiB;\
 warm, libipt $warm_libipt ms, libptmod $(head -n 1 "$tmp/warm") ms, $warm times"
}

colds='' warms=''
for case in model/gzip model/python model/cc1 filtered/python; do
	name=$(echo "${case#model/}" | tr / -)
	ln -s "$(readlink -f "$PTMOD_CORPUS/$case")" "$tmp/$name"
	count "$name" "$tmp/$name"
	target "$name, cold, times libipt" "$cold" at-least 12
	colds="$colds $cold" warms="$warms $warm"
done
# shellcheck disable=SC2086
target "cold, times libipt, geometric mean" "$(geometric_mean $colds)" at-least 24
# shellcheck disable=SC2086
target "warm, times libipt, geometric mean" "$(geometric_mean $warms)" at-least 35

mkdir "$tmp/cyc"
"$tools/case_tool" "$("$top/selftests/bench/large-trace" cyc)" "$tmp/cyc" ||
	bail_out "cannot record a trace with CYC packets"
count "MTC and CYC" "$tmp/cyc"
target "with MTC and CYC, cold, times libipt" "$cold" at-least 10

# This is the shortest of the three listings, at 1.8 GB.
measure 2 libipt "$tools/libipt_tool ips $tmp/cc1"
measure 3 ips "ptdump insn --ips $(operands "$tmp/cc1")"
check "the listing is libipt's" cmp "$tmp/ips.out" "$tmp/libipt.out"
all=$(ms ips)
measure 3 ips "ptdump insn --ips -j1 $(operands "$tmp/cc1")"
one=$(ms ips)
measure 3 ips "dd if=/dev/zero bs=256k count=$(($(wc -c <"$tmp/libipt.out") >> 18)) status=none"
diag "cc1, insn --ips to a file: libipt $(ms libipt) ms; ptdump $all ms, $one ms with -j1;\
 as many bytes from dd $(ms ips) ms"
target "insn --ips, times libipt" "$(ratio "$(ms libipt)" "$all")" at-least 15
done_testing
