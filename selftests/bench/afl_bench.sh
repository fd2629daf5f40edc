#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# Instructions for each run of a fuzzer, by the model's count: under ptmod-afl, built with afl-cc,
# and with no fuzzer at all. All tasks and the kernel count.
# vm:
. "$(dirname "$0")/bench.sh"
. "$top/selftests/lib/run_loop.sh"
need_model
need_program afl-showmap

planted=$workloads/planted
cd "$tmp" || exit
export AFL_MAP_SIZE=65536 LD_BIND_NOW=1

# inputs FOLDER COUNT
inputs() {
	mkdir "$1"
	for name in $(seq "$2"); do printf BUG >"$1/$name"; done
}

# counted COMMAND...: "USER KERNEL", the least of three tries, as timer interrupts only add.
counted() {
	for _ in 1 2 3; do
		ptlog count -o counts -- "$@" >/dev/null 2>&1
		awk '{ n[$1] = $2 } END { print n["user_instructions"], n["kernel_instructions"] }' counts
	done | sort -n -k 2 | head -n 1
}

under_afl() {
	folder=$1
	shift
	counted afl-showmap -q -C -t 60000 -i "$folder" -o edges -- "$@" @@
}

by_itself() {
	counted find "$1" -type f -exec "$2" '{}' ';'
}

# for_each_run NAME WAY COMMAND...: sets $all to what 100 more runs add, for each.
for_each_run() {
	name=$1 way=$2
	shift 2
	# shellcheck disable=SC2046
	set -- $("$way" few "$@") $("$way" more "$@")
	all=$((($3 + $4 - $1 - $2) / 100))
	check "$name: the counts are plausible" test "$all" -gt 10000
	diag "$name: $all instructions for each run, $((($3 - $1) / 100)) of them in user mode"
}

inputs few 10
inputs more 110
for_each_run "untraced, with an exec" by_itself "$planted"
untraced=$all
for_each_run "built with afl-cc" under_afl "$build/selftests/bench/planted-afl-cc"
compiled=$all
check "it has a map" test -s edges
rm edges
for_each_run ptmod-afl under_afl ptmod-afl -- "$planted"
check "it has a map" test -s edges
diag "ptmod-afl takes $(ratio "$all" "$untraced") of the untraced program's,\
 and $(ratio "$all" "$compiled") of afl-cc's"
target "start, stop and collect through the library, user instructions" \
	"$(instructions_of_a_run)" at-most 2000
done_testing
