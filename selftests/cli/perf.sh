# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=sh disable=SC2154
# What the tests that hold ptdump against perf script share. Source it after tap.sh.

# in_machine COMMAND: it can write to $tmp, which is then the current folder and perf's home.
in_machine() {
	need_model
	need_program perf
	"$top/selftests/machine/ptmod-vm" --share "$tmp" -c "$1" >"$tmp/out" 2>&1 ||
		{ diag_file "$tmp/out"; bail_out "the machine could not record"; }
	cd "$tmp" || exit 1
	export HOME="$tmp"
}

record_with_perf() {
	in_machine "'$top/selftests/cli/perf-forms' '$workloads' '$tmp' $*"
}

# perf_script FILE [OPTION...]: writes the addresses of each thread to perf/TID, as insn --ips
# does, and the errors to perf.errors.
perf_script() {
	rm -rf perf && mkdir perf
	if [ "$1" = pipe.data ]; then
		# shellcheck disable=SC2002 # perf decodes this form only from a real pipe.
		cat "$1" | perf script -i - --itrace=i1ie -F tid,event,ip
	else
		perf script --itrace=i1ie -F tid,event,ip -i "$@"
	fi 2>perf.messages | awk '
		BEGIN { printf "" >"perf.errors" }
		/instruction trace error/ { print >"perf.errors" }
		$2 ~ /^instructions/ { print substr("0000000000000000", length($3) + 1) $3 >("perf/" $1) }'
}

# thread_equals FILE TID
thread_equals() {
	ptdump insn --ips --tid "$2" "$1" | cmp - "perf/$2"
}

# total FILE KEY [OPTION...]: a number from "ptdump stat".
total() {
	total_file=$1 total_key=$2
	shift 2
	ptdump stat --json "$@" "$total_file" 2>/dev/null |
		sed -n "s/.*\"$total_key\": *\([0-9][0-9]*\).*/\1/p" | head -n 1
}

# equals_perf NAME FILE THREADS: what perf_script found is that many threads of FILE, and all of it.
equals_perf() {
	equal=0
	for thread in perf/*; do
		! thread_equals "$2" "${thread#perf/}" 2>/dev/null >>perf.errors || equal=$((equal + 1))
	done
	is "$1" "$equal threads, $(total "$2" instructions) instructions, $(total "$2" gaps) gaps$(
		head -n 5 perf.errors)" "$3 threads, $(cat perf/* | wc -l) instructions, 0 gaps"
}

# form_equals_perf FORM THREADS
form_equals_perf() {
	perf_script "$1.data"
	equals_perf "$1: the instructions of perf script" "$1.data" "$2"
}
