#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# A program that runs as the copies of record --mem does what it does plainly. This needs no trace.
. "$(dirname "$0")/../tap.sh"

data=$build/selftests/data
cd "$tmp" || exit

# alike NAME RELEASED COMMAND...: the same output and status. RELEASED is what the tool is to say.
alike() {
	name=$1 released=$2
	shift 2
	("$@"; echo "status $?") >wanted 2>/dev/null
	(COPIED=1 "$data/relocate_tool" "$@"; echo "status $?") >got 2>said
	same "$name" got wanted
	is "$name: ${released:-it runs as copies}" "$(sed 's/^relocate_tool: released: //' said | sort -u)" "$released"
}

for scene in branches faults unwinding fibers storm haste waiting changing rewritten segments processes crash; do
	alike "$scene" "" "$data/awkward" "$scene"
done
alike "at a fixed address" "" "$data/awkward-fixed" branches faults unwinding
alike sandbox "it filters its system calls" "$data/awkward" sandbox
alike greedy "it needs the addresses at which the copies lie" "$data/awkward" greedy
alike debugger "it is being debugged" "$data/awkward" debugger
alike poking "it can change code through /proc/PID/mem" "$data/awkward" poking
alike poked "it can change code through /proc/PID/mem
its code can be changed through /proc/PID/mem" "$data/awkward" poked
alike "reading its memory" "" sh -c 'exec 3</proc/self/mem 4>mem; echo opened'
alike "a pipeline" "" sh -c 'seq 3000 | sort -r | gzip | cksum; exit 7'

# The recording may end at any point, and the program goes on.
for RELEASE_AFTER in 30 300; do
	export RELEASE_AFTER
	alike "released after $RELEASE_AFTER" "" "$data/awkward" unwinding storm processes
done

done_testing
