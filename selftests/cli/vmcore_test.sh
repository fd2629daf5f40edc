#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# A tiny dump in each format: whole, cut off anywhere, and without a black box.
. "$(dirname "$0")/../tap.sh"
. "$top/selftests/cli/slices.sh"

cd "$tmp" && "$build/selftests/fuzz/vmcore_seeds_tool" || exit

flow() {
	ptdump insn --ips --tid 7 "$1"
}

# changed FROM TO: the ELF dump, with another string of the same length.
changed() {
	sed "s/$1/$2/" elf >changed
}

flow elf >wanted 2>/dev/null
for form in elf compressed flattened; do
	report=$(ptdump crash --instructions 99 $form 2>/dev/null)
	like "$form: the oops is found" "$report" '^seed 7 caused an oops on CPU 0 .* on 0xffffffffc0004003'
	like "$form: and the other CPU" "$report" '^CPU 1: seed 8 was stopped'
	is "$form: code that was patched later is as it ran" "$(echo "$report" | grep -c ' clc$')" 3
	size=$(wc -c <$form) wrong=''
	# The last bytes of trace are the last of the file that are not zero.
	for length in 200 $(seq 1000 3001 "$size") $(seq $((size - 120)) 11 "$size") $(seq 33290 5 33330); do
		head -c "$length" $form >short
		run flow short
		cmp -s "$tmp/out" wanted ||
			{ [ ! -s "$tmp/out" ] && grep -Eq 'cut off|damaged|lacks' "$tmp/err"; } ||
			wrong="$wrong $length"
	done
	is "$form: cut off, it has the same flow or says why not" "$wrong" ""
done
like "the loans of the CPUs are counted as gaps" "$(ptdump stat elf 2>&1)" '^ *2 +black box paused'
commands='insn calls top crash stat'
slice_alike "a slice of a dump" elf
check "a dump can have an index" ptdump index compressed
is "a dump can come through a pipe" "$(flow - <flattened 2>/dev/null)" "$(cat wanted)"
like "one CPU can be shown in full" "$(ptdump crash --on-cpu 1 elf 2>&1)" '^seed 8 was stopped'
like "JSON has the other CPUs" "$(ptdump crash --json elf 2>&1 | tr -d ' \n')" \
	'"kernel":"oops".*"other_cpus":\[\{.*"kernel":"stopped"'
fails "a CPU that is not there is refused" 1 'stopped CPU 2' ptdump crash --on-cpu 2 elf
fails "no output replaces a dump" 2 'would replace a core dump' ptdump top -o flattened elf

changed ptmodBOX anything
fails "a dump without a black box says how to get one" 1 'has no black box.*blackbox=4M' ptdump top changed
changed VMCOREINFO OTHERNOTES
fails "a program's core is no kernel's" 1 'no VMCOREINFO' ptdump top changed
done_testing
