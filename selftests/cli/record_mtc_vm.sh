#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# On a CPU that sends every MTC, neither a shut filter nor a long exit empties a flight recorder.
# vm:
. "$(dirname "$0")/../tap.sh"
. "$top/selftests/cli/record.sh"

linger() {
	! on_model || ptlog set every-mtc
	record --filter early --filter late "$@" -- "$workloads/linger"
	! on_model || ptlog set every-mtc=0
}

linger --flight
is "a flight recorder keeps what came before the filter was shut" "$(calls_of 'early late')" "1 1"
linger --flight --mtc-period 3
is "which the period for unfiltered traces overwrites" "$(calls_of early)" 0
linger
is "a filtered recording is whole" "$(calls_of 'early late')" "1 1"
like "and has a period between the two" "$(ptdump info "$trace")" 'mtc-period=6'

! on_model || ptlog set every-mtc
record --flight=256K -- "$workloads/large_exit"
! on_model || ptlog set every-mtc=0
is "the freeing of a process's memory overwrites nothing" "$(calls_of last)" 1
done_testing
