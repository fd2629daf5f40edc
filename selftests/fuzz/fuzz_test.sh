#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# Each fuzz target under ASan and UBSan: on its seeds, on all it ever found, and on seeded mutations.
# timeout: 900
. "$(dirname "$0")/../tap.sh"
# shellcheck source=selftests/fuzz/targets.sh
. "$top/selftests/fuzz/targets.sh"

runs=1500
[ "${PTMOD_SUITE-}" != full ] || runs=6000

# survives NAME TARGET ARGUMENT...
survives() {
	name=$1
	shift
	if fuzz "$@" >"$tmp/said" 2>&1; then
		pass "$name"
	else
		fail "$name" "$(finding "$tmp/said"; grep -a '^Base64' "$tmp/said" | head -c 4096)"
	fi
}

# reaches TARGET FUNCTION: seeds that a parser refuses at once would test nothing.
reaches() {
	like "$1: the seeds reach $2()" "$(grep -a '^COVERED_FUNC' "$tmp/$1.covered")" " $2 "
}

for target in $TARGETS; do
	write_seeds "$target" "$tmp/$target" >"$tmp/said" 2>&1 ||
		bail_out "no seeds for $target: $(cat "$tmp/said")"
	export FUZZ_EVERYTHING=1
	survives "$target: every analysis of the seeds" "$target" -runs=0 -print_coverage=1 \
		"$tmp/$target"
	mv "$tmp/said" "$tmp/$target.covered"
	for file in "$top/selftests/fuzz/findings/$target"-*; do
		[ ! -e "$file" ] || survives "${file##*/}" "$target" "$file"
	done
	unset FUZZ_EVERYTHING
	# Each dump takes a process of its own.
	count=$runs
	[ "$target" != vmcore ] || count=$((runs / 5))
	survives "$target: $count mutations" "$target" -seed=1 -runs=$count "$tmp/$target"
done

reaches flow ptmod_listing_insn
reaches recording ptmod_listing_insn
reaches perf ptmod_kvm_stat_report
reaches perf ptmod_listing_insn
reaches jitdump place
reaches log log_format
reaches guest ptmod_listing_insn
reaches gdb host_io_answer
reaches gdb write_btrace
reaches vmcore blackbox_add_code
reaches vmcore ptmod_listing_insn
done_testing
