# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=sh
# For benchmarks: source this instead of tap.sh. A wrong answer fails; a missed target is printed.

. "${PTMOD_TOP:-$(dirname "$0")/../..}/selftests/tap.sh"
tools=$build/selftests/bench

# measure ROUNDS NAME COMMAND [NAME COMMAND...]: runs the commands in turns, and keeps the best
# time of each. A command is split at spaces, and its output goes to $tmp/NAME.out.
measure() {
	(cd "$tmp" && "$tools/measure_tool" "$@") >>"$tmp/measured" ||
		bail_out "a measured command failed"
}

# ms NAME: its best time, from start to exit. kib NAME: its peak of resident memory.
ms() {
	awk -v name="$1" '$1 == name { value = $2 } END { print value }' "$tmp/measured"
}

kib() {
	awk -v name="$1" '$1 == name { value = $3 } END { print value }' "$tmp/measured"
}

# The operands of ptdump for a case of the corpus.
operands() {
	awk -v folder="$1" '
		$1 == "cpu:" { printf "--cpu %s ", $2 }
		$1 == "image:" { printf "--image %s/%s@%s ", folder, $2, $3 }
		$1 == "ptdump-options:" { $1 = ""; printf "%s ", $0 }
		END { print folder "/trace.pt" }' "$1/case.txt"
}

ratio() {
	awk -v a="$1" -v b="$2" 'BEGIN { printf "%.2f\n", a / b }'
}

geometric_mean() {
	printf '%s\n' "$@" | awk '{ sum += log($1) } END { printf "%.2f\n", exp(sum / NR) }'
}

# target WHAT VALUE at-least|at-most GOAL
target() {
	awk -v what="$1" -v value="$2" -v side="$3" -v goal="$4" 'BEGIN {
		met = side == "at-least" ? value + 0 >= goal + 0 : value + 0 <= goal + 0
		sub(/-/, " ", side)
		printf "# %s: %s (target: %s %s, %s)\n", what, value, side, goal, met ? "met" : "MISSED"
	}'
}
