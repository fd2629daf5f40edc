# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=sh disable=SC2154
# What the tests of code that changes in memory share. Source it after record.sh.

patcher=$workloads/patcher

# judge: "whole" if each form of the function was decoded as often as it ran and there is no gap,
# "sound" if none was more often and there are gaps, and else the numbers.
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

# whole WAY [OPTION...]
whole() {
	way=$1
	shift
	# Nobody waits for the recorder at these writes, so a busy host can cost a gap. Only that is
	# tried again, never a wrong count.
	for _ in 1 2 3; do
		record -q "$@" -- "$patcher" "$way"
		verdict=$(judge)
		case $verdict:$way in
		sound:proc | sound:ptrace) diag "'$way' had a gap" ;;
		*) break ;;
		esac
	done
	is "code that is changed by '$way' is decoded whole${1:+ with $*}" "$verdict" whole
}

# sound WAY [OPTION...]
sound() {
	way=$1
	shift
	record -q "$@" -- "$patcher" "$way"
	like "code that is changed by '$way' is right or a gap${1:+ with $*}" "$(judge)" \
		'^(whole|sound)$'
}

# settles WAY: it is sound, and not all of it is a gap.
settles() {
	sound "$1"
	read -r _ second _ <"$tmp/out"
	check "and is decoded once it stands still" grep -q "^0*$second," "$tmp/counts"
}
