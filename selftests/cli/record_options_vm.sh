#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# Each packet option is either in the trace or refused by name, as "ptdump check" foretells.
# vm:
# vm-full: --profile broadwell
# vm-full: --profile recent
# vm-full: --profile hybrid
. "$(dirname "$0")/../tap.sh"
. "$top/selftests/cli/record.sh"

small=$workloads/subject32
ptdump check >"$tmp/check"

# option NAME PACKET COUNT: where no CPU lacks it, that packet's count matches the expression.
option() {
	if grep '^ *lacks' "$tmp/check" | tr ' ' '\n' | grep -qx "$1"; then
		fails "--$1 is refused" 1 "CPU [0-9]+ does not support the option $1 " \
			ptdump record -o "$trace" "--$1" -- "$small"
	else
		record "--$1" -- "$small"
		like "--$1" "$(ptdump packets "$trace" | grep -c "  $2")" "^$3\$"
	fi
}

option cyc cyc '[1-9][0-9]*'
option no-tsc tsc 0
option no-branch tnt 0
option no-tnt tnt 0
option no-retcomp 'tip ' '[4-9][0-9]'
option ptwrite ptw 0
option power psbend '[1-9][0-9]*'

fails "a bad value is refused, with the good ones" 1 \
	'does not support psb-period 15; the values it takes: (0|none)' \
	ptdump record -o "$trace" --psb-period 15 -- "$small"
fails "so is a CPU that is not there" 1 'there is no CPU 4000; choose from 0-' \
	ptdump record -o "$trace" -C 4000

if ! grep -q '^ *lacks.* cr3' "$tmp/check"; then
	record --cr3 0x7ffff000 -- "$small"
	is "a CR3 filter keeps out other page tables" "$(total instructions)" 0
fi

run ptdump check --selftest
is "the self-test passes" "$status" 0 || diag_file "$tmp/out"
like "and verifies calls" "$(cat "$tmp/out")" 'lossless +ok +40000 calls in order'
done_testing
