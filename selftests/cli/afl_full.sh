#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# afl-fuzz finds the crash behind four nested comparisons in a stripped program.
# vm:
# timeout: 3000
. "$(dirname "$0")/../tap.sh"
need_program afl-fuzz

cd "$tmp" || exit
mkdir seeds
printf AAAA >seeds/one
export AFL_NO_UI=1 AFL_SKIP_CPUFREQ=1 AFL_I_DONT_CARE_ABOUT_MISSING_CRASHES=1 AFL_BENCH_UNTIL_CRASH=1

stat_of() {
	awk -v key="$1" '$1 == key { print $3 }' out/default/fuzzer_stats
}

like "the program is stripped" "$(nm "$workloads/planted" 2>&1)" 'no symbols'
# From this seed the deterministic stages reach each byte, so the time does not rest on luck.
check "afl-fuzz runs" afl-fuzz -D -Z -s 1 -G 4 -t 10000 -E 200000 -i seeds -o out -- \
	ptmod-afl -- "$workloads/planted" @@
diag "$(stat_of execs_done) runs in $(stat_of run_time) s"
is "it finds the crash" "$(head -q -c 4 out/default/crashes/id*)" 'BUG!'
is "each input has always given one map" "$(stat_of stability)" 100.00%
done_testing
