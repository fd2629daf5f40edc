#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# "ptdump record -a" leaves the hardware alone at a context switch, and still knows who ran.
. "$(dirname "$0")/../tap.sh"
. "$top/selftests/cli/record.sh"
need_model

rounds=400
cd "$tmp" || exit

# play PROFILE SCENE...
play() {
	profile=$1
	shift
	"$top/selftests/machine/ptmod-vm" --profile "$profile" --unkind 1 -- \
		"$top/selftests/cli/cpus-scenes" "$workloads/pingpong" $rounds "$@" >"$tmp/out" 2>&1 ||
		{ diag_file "$tmp/out"; bail_out "cannot record $* on $profile"; }
}

# use_scene SCENE: sets $trace and pingpong's $threads, of which $child is the last.
use_scene() {
	scene=$1 trace=$1.ptm title="$profile, $1"
	threads=$("$build/ptlog" threads --file "$1.log" --comm pingpong |
		awk '$1 ~ /^[0-9]+$/ { print $1 }' | sort -un)
	child=${threads##*[!0-9]}
}

# user_code TID [OPTION...]: the thread's user code, as logged into "wanted" and decoded into "got".
user_code() {
	"$build/ptlog" ips --file "$scene.log" --user --comm pingpong --tid "$1" >wanted
	ptdump insn --ips --tid "$@" "$trace" 2>decode | grep -Ev '^(0x)?f{4}.{12}' >got
}

# ends_as_logged [OPTION...]: for each thread, "same" if its trace ends with all its log.
ends_as_logged() {
	for tid in $threads; do
		user_code "$tid" "$@"
		tail -n "$(wc -l <wanted)" got | cmp - wanted 2>&1 && echo same
	done | xargs
}

# Pausing at each switch would take ten for each round. Flushes and a live decoder's turns take some.
check_accesses() {
	diag "$(cat "$scene.msrs") MSR accesses in all"
	check "$title: the switches leave the hardware alone" \
		test "$(cat "$scene.msrs")" -lt $((5 * rounds))
}

check_exact() {
	use_scene "$1"
	check_accesses
	is "$title: each thread equals the log" "$(ends_as_logged)" "same same"
	is "$title: no stretch is without its thread" "$(grep -c 'unknown thread' decode)" 0
}

check_overwritten() {
	use_scene overwritten
	for tid in $threads; do
		user_code "$tid"
		tail -n "$(wc -l <got)" wanted >end
		same "$title: a thread is the end of its log, with no hole" got end
		check "$title: and a good part of it, but not all" \
			test "$(wc -l <got)" -gt $((10 * rounds)) -a "$(wc -l <got)" -lt "$(wc -l <wanted)"
	done
}

# main_of FILE: the instructions that a table of "ptdump top" gives pingpong's main.
main_of() {
	awk -F, '$1 == "main" && /pingpong/ { print $2 }' "$1"
}

check_live() {
	check_exact live
	ptdump top --csv "$trace" >later.csv 2>/dev/null
	like "$title: the file has pingpong" "$(main_of later.csv)" '^[1-9][0-9]{3}'
	is "$title: and the live counts equal it" "$(main_of live.csv)" "$(main_of later.csv)"
}

check_dropped() {
	use_scene dropped
	like "$title: where MTCs are dropped, it says so" "$(ptdump stat "$trace" 2>&1)" 'unknown thread'
}

check_flow() {
	run "$build/selftests/zoo/against_log_tool" "$trace" "$scene.log" by-cpu
	is "$title: nothing is invented, or missing outside a gap" "$status" 0 || diag_file "$tmp/out"
}

check_kernel() {
	check_exact kernel
	check_flow
	is "$title: libipt finds the same threads" "$(ends_as_logged --engine libipt)" "same same"
	is "$title: the child has its own system calls, and no gap" \
		"$(calls_of 'pipe_read pipe_write' --tid "$child")" "$rounds $rounds"
}

check_overflow() {
	use_scene overflow
	check_flow
	like "$title: the overflows are gaps" "$(calls_of pipe_read --tid "$child")" '^[1-9][0-9]* gaps$'
}

play skylake one two flight overwritten live dropped kernel overflow
for scene in one two flight; do
	check_exact $scene
done
check_overwritten
check_live
check_dropped
check_kernel
check_overflow
play broadwell kernel
check_kernel
done_testing
