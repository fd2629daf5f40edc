#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# Listings to a file: calls beside perf script on the same perf.data, and two workers beside one.
. "$(dirname "$0")/bench.sh"
need_program perf perl

ROUNDS=3
cache=${PTMOD_BENCH_CACHE:-$build/bench-traces}

# perf's build ID cache, which has the machine's vdso.
home=$HOME HOME=$cache

# record NAME COMMAND: with perf, in the machine, the first time.
record() {
	ln -s "$cache/$1.data" "$tmp/$1.data"
	[ ! -s "$cache/$1.data" ] || return 0
	mkdir -p "$cache"
	HOME=$home "$top/selftests/machine/ptmod-vm" --share "$cache" -c "cd /tmp &&
		HOME=/tmp perf record -q --no-bpf-event -m ,32M -e intel_pt//u -o new.data -- $2 >/dev/null &&
		cp -r --parents .debug/.build-id \$(find .debug -maxdepth 1 -name '*vdso*') '$cache' &&
		cp new.data '$cache/$1.new'" && mv "$cache/$1.new" "$cache/$1.data" && return
	bail_out "perf cannot record $1"
}

# shellcheck disable=SC2016
record perl 'perl -e '\''$h{$_ * 7 % 5003} .= sprintf "%x", $_ for 1 .. 30000; print sort values %h'\'
record gzip "gzip -c /usr/bin/bash"

for name in perl gzip; do
	measure $ROUNDS perf "perf script -f --call-trace -i $name.data" calls "ptdump calls -j1 $name.data"
	# perf prints a line for each call and system call, and none for a return or a tail call.
	theirs=$(grep -c . "$tmp/perf.out") ours=$(grep -c '()' "$tmp/calls.out")
	diag "$name: perf $(ms perf) ms for $theirs lines; ptdump $(ms calls) ms for $ours calls and their returns"
	check "$name: both list about as many calls" [ $((ours * 10 > theirs * 7 && theirs * 10 > ours * 7)) = 1 ]
	target "$name, calls, times perf script --call-trace" "$(ratio "$(ms perf)" "$(ms calls)")" at-least 10
done

for listing in calls "insn --ips" "insn --last 300ms"; do
	measure $ROUNDS one "ptdump $listing -j1 perl.data" two "ptdump $listing -j2 perl.data"
	check "$listing is the same with two workers" cmp "$tmp/one.out" "$tmp/two.out"
	diag "$listing: $(ms one) ms with -j1, $(ms two) ms with -j2, $(ratio "$(ms one)" "$(ms two)") times"
done
done_testing
