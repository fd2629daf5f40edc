#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# The share of each zoo member's instructions that is decoded.
# timeout: 5400
. "$(dirname "$0")/../bench/bench.sh"
. "$top/selftests/zoo/zoo.sh"
need_model

members=${ZOO:-$(all_members)} ZOO=''
for member in $members; do
	share=0 least=100
	try_members 10 "$member"
	target "percent of $member decoded" "$share" at-least "$least"
done
done_testing
