#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# User code that changes in memory is decoded as it ran, or is a gap.
# vm:
. "$(dirname "$0")/../tap.sh"
. "$top/selftests/cli/record.sh"

patcher=$workloads/patcher

# judge: "whole" if each form of the function was decoded as often as it ran and there is no gap,
# "sound" if it was less often and there are gaps, and else the numbers.
judge() {
	read -r entry second short long <"$tmp/out"
	ptdump top --by ip --csv -n 0 --strict "$trace" >"$tmp/counts" 2>/dev/null
	awk -F, -v entry="$entry" -v second="$second" -v short="$short" -v long="$long" -v gaps=$? '
		{ sub(/^0*/, "", $1); count["at" $1] += $2 }
		END {
			as_short = count["at" second] + 0; as_long = count["at" entry] - as_short
			if (as_short == short && as_long == long && !gaps)
				print "whole"
			else if (as_short <= short && as_long <= long && gaps == 3)
				print "sound"
			else
				print as_short " of " short ", " as_long " of " long ", status " gaps
		}' "$tmp/counts"
}

for way in flip text unseal remap move fork proc ptrace; do
	record -q -- "$patcher" $way
	is "code that is changed by '$way' is decoded whole" "$(judge)" whole
done
for way in store-slowly alias-slowly; do
	record -q -- "$patcher" $way
	read -r _ second _ <"$tmp/out"
	like "code that is changed by '$way' is decoded once it stands still" \
		"$(judge) $(grep -c "^0*$second," "$tmp/counts")" '^(whole|sound) 1$'
done
for way in store store-briefly store-text alias; do
	record -q -- "$patcher" $way
	like "code that is changed by '$way' is right or a gap" "$(judge)" '^(whole|sound)$'
done
for way in flip text store; do
	record -q --lossy -- "$patcher" $way
	like "without waits, '$way' is right or a gap" "$(judge)" '^(whole|sound)$'
done
record -q --lossy -- "$patcher" ptrace
is "ptrace needs no waits" "$(judge)" whole
record -q --no-mtc -- "$patcher" store-briefly
like "coarse time gives no wrong code" "$(judge)" '^(whole|sound)$'
record -q --flight=1M -- "$patcher" flip
is "a flight recording has the code" "$(judge)" whole

record -q --live stat --json --report "$tmp/live" -- "$patcher" flip
is "a live decode counts the same" \
	"$(grep -Eo '"(instructions|gaps)": *[0-9]+' "$tmp/live" | sed 's/.*: *//' | paste -s -d ' ')" \
	"$(total instructions) 0"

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
