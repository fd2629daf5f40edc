#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# Each packet option is either in the trace or refused by name, as "ptdump check" foretells.
# vm:
# vm-full: --profile recent --unkind 2
# vm-full: --profile broadwell
# vm-full: --profile hybrid
. "$(dirname "$0")/../tap.sh"
. "$top/selftests/cli/record.sh"

small=$workloads/subject32
ptdump check >"$tmp/check"

lacks() {
	grep '^ *lacks' "$tmp/check" | tr ' ' '\n' | grep -qx "$1"
}

# A trace that is empty or cannot be listed must not pass for one without such packets.
count_packets() {
	ptdump packets "$trace" | awk -v kind="  $1" '
		/  psbend/ { listed = 1 }
		$0 ~ kind { count++ }
		END { print listed ? count + 0 : "none" }'
}

# Each span begins with a PSB too, and how many there are is up to the scheduler.
count_periodic_psbs() {
	spans=$(ptdump info --json "$trace" | grep -o '"spans": *[0-9]*' |
		awk -F : '{ sum += $2 } END { print sum }')
	echo $(($(count_packets 'psb$') - spans))
}

# option NAME PACKET COUNT: where no CPU lacks it, that packet's count matches the expression.
option() {
	if lacks "$1"; then
		fails "--$1 is refused" 1 "CPU [0-9]+ does not support the option $1 " \
			ptdump record -o "$trace" "--$1" -- "$small"
	else
		record "--$1" -- "$small"
		like "--$1" "$(count_packets "$2")" "^$3\$"
		like "which the recording names" "$(ptdump info "$trace")" "psb-period=.* $1( |\$)"
	fi
}

option cyc cyc '[1-9][0-9]*'
option no-tsc tsc 0
option no-branch tnt 0
option no-tnt tnt 0
option no-retcomp 'tip ' '[4-9][0-9]'
option ptwrite ptw 0
option power psbend '[1-9][0-9]*'
option events psbend '[1-9][0-9]*'

for name in psb-period mtc-period cyc-threshold; do
	good=$(sed -n "s/^ *$name  *//p" "$tmp/check" | head -n 1 | sed 's/ /, /g')
	fails "a bad $name is refused, with the good ones" 1 \
		"does not support ($name 15; the values it takes: ${good:-none}\$|the option ${name%-*} )" \
		ptdump record -o "$trace" "--$name" 15 -- "$small"
done
fails "so is a CPU that is not there" 1 'there is no CPU 4000; choose from 0-' \
	ptdump record -o "$trace" -C 4000

if ! lacks ptwrite; then
	record -- "$subject" values 3
	ptdump packets "$trace" >"$tmp/packets"
	is "PTWRITE is on by default" "$(grep -c ' ptw .* 123456780000000[0-2]' "$tmp/packets")" 3
	record --log-only -- "$subject" values 3
	ptdump packets "$trace" >"$tmp/packets"
	is "--log-only keeps the values and no branch" \
		"$(grep -c ' ptw ' "$tmp/packets") $(grep -c ' tnt' "$tmp/packets")" "3 0"
	record --no-ptwrite -- "$subject" values 3
	is "--no-ptwrite" "$(count_packets ptw)" 0
else
	record --log-only -- "$small"
	like "without PTWRITE, --log-only says that it keeps branches" "$(cat "$tmp/err")" 'keeps those'
	fails "and --mem is refused" 1 'PTWRITE instruction, which this CPU lacks' \
		ptdump record --mem -o "$tmp/refused.ptm" -- true
fi

if ! lacks mtc; then
	record --mtc-period 0 --psb-period 0 -- "$subject" churn 5000
	dense_mtc=$(count_packets mtc) dense_psb=$(count_periodic_psbs)
	record --no-mtc --psb-period 5 -- "$subject" churn 5000
	check "--mtc-period and --no-mtc" test "$dense_mtc" -gt 0 -a "$(count_packets mtc)" = 0
	check "--psb-period" test "$dense_psb" -gt "$(count_periodic_psbs)"
fi

if ! lacks cr3; then
	record --cr3 0x7ffff000 -- "$small"
	is "a CR3 filter keeps out other page tables" "$(total instructions)" 0
fi
done_testing
