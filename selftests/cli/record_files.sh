# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=sh disable=SC2034,SC2154
# What the tests of files that change share. Source it after record.sh.

cd "$tmp" || exit 1
rewrite=$workloads/rewrite

# ran CSV: how often each version ran, by that file or, if it is "", by $trace.
# Only the first has a second NOP.
ran() {
	if [ -z "$1" ]; then ptdump top --by ip --csv "$trace" 2>/dev/null; else cat "$1"; fi | awk -F, '
		$1 == "0000000010000000" { all += $2 }
		$1 == "0000000010000001" { first += $2 }
		END { print first + 0, all - first }'
}

# within NAME FIRST SECOND LEAST: the versions ran that often. No more are shown, at least LEAST of
# the second, and what is missing comes with a gap.
within() {
	read -r first second <<-END
		$(ran "")
	END
	diag "$first and $second"
	check "$1" test "$first" -le "$2" -a "$second" -le "$3" -a "$second" -ge "$4" -a \
		\( $((first + second)) = $(($2 + $3)) -o "$(total gaps)" -gt 0 \)
}

twice="$rewrite make code 1; $rewrite run code; $rewrite make code 2; $rewrite run code"
