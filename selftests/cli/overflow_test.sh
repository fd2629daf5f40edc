#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# An overflow that cuts a PSB+ before its FUP is one gap, and the code is not blamed.
. "$(dirname "$0")/../tap.sh"

cd "$tmp" || exit
psb='\2\202\2\202\2\202\2\202\2\202\2\202\2\202\2\202' mode='\231\1' end='\2\43'
fup='\175\0\20\0\0\0\0' taken='\6' not_taken='\4' ovf='\2\363' disable='\1'
# At 0x1000: nop; jnz 0x1000; jmp *%rax
printf '\220\165\375\377\340' >code
# shellcheck disable=SC2059
printf "$psb$mode$fup$end$taken$psb$mode$ovf$fup$not_taken$disable" >trace

ptdump stat --json --image code@0x1000 trace >totals 2>/dev/null
is "the only cause is the overflow" "$(jq -c '[.gap_causes[] | .cause, .gaps]' totals)" '["overflow",1]'
is "and the flow on both sides is there" "$(jq .instructions totals)" 5
done_testing
