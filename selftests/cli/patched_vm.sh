#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# User code that changes in memory is decoded as it ran, or is a gap.
# vm:
. "$(dirname "$0")/../tap.sh"
. "$top/selftests/cli/record.sh"
. "$top/selftests/cli/patched.sh"

for way in flip text fork proc ptrace; do
	whole $way
done
sound store
settles store-briefly
settles alias-briefly
sound text --lossy

tracing=/sys/kernel/tracing
[ -e $tracing/uprobe_events ] || mount -t tracefs none $tracing
offset=$(nm "$patcher" | awk '$3 == "in_text" { print $1 }')
# The kernel emulates a NOP, but runs the RET out of line.
for probe in "p:ptmod/entry $patcher:0x$offset" "r:ptmod/back $patcher:0x$offset"; do
	echo "$probe" >>$tracing/uprobe_events
done
printf 'p:ptmod/last %s:%#x\n' "$patcher" $((0x$offset + 8)) >>$tracing/uprobe_events
echo 1 >$tracing/events/ptmod/enable
logged patcher record -q -- "$patcher" none
echo 0 >$tracing/events/ptmod/enable
like "the uprobes were hit" "$(paste -s $tracing/uprobe_profile)" 'entry +20.*last +20'
equals_log "code under uprobes is decoded whole" 1
printf -- '-:ptmod/%s\n' entry back last >>$tracing/uprobe_events
done_testing
