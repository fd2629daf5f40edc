# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=sh disable=SC2154,SC2016
# Checks on the recordings of waits-scenes. Source it after tap.sh.

# scenes 'OPTION...' SCENE...: records them into the current folder, in one boot.
scenes() {
	options=$1
	shift
	# shellcheck disable=SC2086
	"$top/selftests/machine/ptmod-vm" $options --env "workloads=$workloads" -- \
		"$top/selftests/cli/waits-scenes" "$@" >"$tmp/out" 2>&1 ||
		{ diag_file "$tmp/out"; bail_out "cannot record $*"; }
}

# syscalls OPTION...: the text of each.
syscalls() {
	ptdump calls --json "$@" 2>/dev/null | grep '"type": *"syscall"' | jq -r .text
}

# waits FUNCTION FILE: "REASON/KIND/NAME" for each of its stretches off the CPU.
waits() {
	ptdump calls --json -f "$1" "$2" 2>/dev/null | grep '"type": *"on-cpu"' |
		jq -r '[.reason, .waker, .waker_name // .next_name] | join("/")'
}

# check_ways NAME: each function of "waiter ways" waits as its name says.
check_ways() {
	while read -r function wanted; do
		like "$1: $function" "$(waits "$function" "$1.ptm")" "^$wanted\$"
	done <<-END
		for_pipe asleep/task/supplier
		for_socket asleep/softirq/(sender|ksoftirqd/[0-9]+)
		for_timer asleep/timer/
		for_signal stopped/task/resumer
		for_page page fault/task/pager
		for_rival preempted//rival
		for_turn yielded//partner
		for_disk on I/O/(timer|softirq|task)/.*
	END
}

check_odd_calls() {
	syscalls -f odd_calls calls.ptm | sed 's/^write(.*/write/' >"$tmp/got"
	same "errors, seccomp, INT 0x80, restarts and an exit are as the program says" \
		"$tmp/got" calls.out
}

# storm NAME: "RIGHT UNKNOWN WRONG", of the calls of even() and odd(). Each has the next number.
storm() {
	ptdump calls "$1.ptm" 2>/dev/null | awk '
		/\[gap/ { caller = ""; next_one = "" }
		$NF == "{" && $(NF - 1) ~ /^(even|odd)\(/ { caller = $(NF - 1) }
		!caller { next }
		/ syscall\(\?\)/ { unknown++; caller = ""; if (next_one != "") next_one++ }
		/ lseek\(/ {
			number = $(NF - 3) + 0
			if (caller != (number % 2 ? "odd()" : "even()") || ($NF != "?" && $NF != number) ||
			    (next_one != "" && number != next_one))
				wrong++
			else
				right++
			next_one = number + 1
			caller = ""
		}
		END { print right + 0, unknown + 0, wrong + 0 }'
}

# Both sides become "NAME ARGUMENT... RESULT" in hex. Only low halves count, as jq rounds the rest.
as_numbers() {
	awk '
	function low(text) {
		sub(/^0x/, "", text)
		text = substr(text, length(text) > 8 ? length(text) - 7 : 1)
		sub(/^0+/, "", text)
		return text
	}
	{
		line = $1
		for (i = 2; i <= NF; i++)
			line = line " " ($i ~ /^0/ ? "0x" low($i) : $i)
		print line
	}'
}

# check_strace NAME: each thread that strace followed has its calls, from its first exec on.
check_strace() {
	: >"$tmp/got"
	: >"$tmp/wanted"
	for file in "$1".strace.*; do
		sed -E 's/ +\([^()]*\)$//; s/\) += (-1 |\? )?/ /; s/[(,] ?/ /g' "$file" |
			as_numbers >"$tmp/thread"
		cat "$tmp/thread" >>"$tmp/wanted"
		ptdump calls --json --tid "${file##*.}" "$1.ptm" | grep '"type": *"syscall"' | jq -r '
			def hex: if . < 16 then "0123456789abcdef"[.:. + 1] else (. / 16 | floor | hex) + (. % 16 | hex) end;
			[.syscall] + .args + [.error // (if .result then "0x" + (.result | hex) else "?" end)] | join(" ")' |
			as_numbers | if [ "$(head -c 6 "$tmp/thread")" = execve ]; then
			sed -n '/^execve/,$p'
		else
			cat
		fi >>"$tmp/got"
	done
	same "$1: all $(wc -l <"$tmp/wanted") calls are those of strace" "$tmp/got" "$tmp/wanted"
}
