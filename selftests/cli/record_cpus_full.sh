#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# "ptdump record -a" leaves the hardware alone at a context switch, and still knows who ran.
# vm: --unkind 1
. "$(dirname "$0")/../tap.sh"
. "$top/selftests/cli/record.sh"
need_model

rounds=500

# msr_accesses: so far, to the PT MSRs of all CPUs.
msr_accesses() {
	ptlog counters | awk '/^pt_msr_/ { sum += $2 } END { print sum }'
}

# compare_threads: for each logged thread, "same" if its trace ends as its log does, or how it
# differs.
compare_threads() {
	for tid in $(logged_threads); do
		ptlog ips --tid "$tid" >"$tmp/wanted"
		ptdump insn --ips --tid "$tid" "$trace" 2>"$tmp/decode" |
			tail -n "$(wc -l <"$tmp/wanted")" | cmp - "$tmp/wanted" 2>&1 && echo same
	done | xargs
}

for cpus in 1 3; do
	before=$(msr_accesses)
	logged pingpong record -a --ring-size 16M -- taskset $cpus "$workloads/pingpong" $rounds
	diag "$(($(msr_accesses) - before)) MSR accesses in all"
	like "on CPUs $cpus, each thread equals the log" "$(compare_threads)" '^same( same)+$'
	is "and no stretch is without its thread" "$(grep -c 'unknown thread' "$tmp/decode")" 0
	is "and the switches cost no span" \
		"$(ptdump packets "$trace" | grep -c 'psb$' | awk '{ print $1 < '$rounds' }')" 1
done

at_exit "ptlog set drop-mtc=4"
ptlog set drop-mtc=1
record -a --ring-size 16M -- taskset 1 "$workloads/pingpong" 50
run ptdump stat "$trace"
like "where MTCs are dropped, it says so" "$(cat "$tmp/out" "$tmp/err")" 'unknown thread'
done_testing
