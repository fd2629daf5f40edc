# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=sh disable=SC2154
# Holds a slice against its recording, by the output of each of $commands. Source it after tap.sh.

slice=$tmp/slice.ptm others='' commands='insn calls top crash stat cover'

# answers FILE OPTION...: without what describes the file itself, and with $others without who woke.
answers() {
	for command in $commands; do
		ptdump "$command" --json "$@" 2>&1
	done | grep -Ev 'known only by CR3|warnings are left out' |
		sed -E 's/"(trace_bytes|trace_offset|waits|ptmod_ns)": [0-9]+(, )?//g' |
		sed -E "${others:+s/, \"(waker|next)_[a-z]+\": (\"[^\"]*\"|[-0-9a-z]+)//g}"
}

# slice_alike NAME FILE OPTION...
slice_alike() {
	name=$1 file=$2
	shift 2
	rm -f "$slice"
	ptdump export -o "$slice" "$@" "$file" || fail "$name: the export"
	answers "$file" "$@" >"$tmp/slice.wanted"
	answers "$slice" >"$tmp/slice.got"
	same "$name" "$tmp/slice.got" "$tmp/slice.wanted"
}

# window FILE FUNCTION N: the time of the N calls and returns that follow its first call.
window() {
	ptdump calls "$1" | awk -v name="$2(" -v count="$3" '
		!from && index($0, " " name) { from = $1 }
		from && count-- > 0 { to = $1 }
		END { printf "--time=%s,%.9f\n", from, to + 1e-9 }'
}
