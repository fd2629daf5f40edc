# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=sh disable=SC2034,SC2154
# What the tests of "ptdump record" share. Source it after tap.sh.

trace=$tmp/trace.ptm
subject=$workloads/subject

# record ARG...: records into $trace, and ends the test if no file comes of it. Sets $status.
record() {
	rm -f "$trace"
	run ptdump record --no-compress --ring-size 1M -o "$trace" "$@"
	[ -s "$trace" ] || { diag_file "$tmp/err"; bail_out "no recording from: $*"; }
}

# logged NAME COMMAND...: runs it while the model logs all threads called NAME, traced or not.
logged() {
	! on_model || ptlog start --comm "$1"
	shift
	"$@"
	! on_model || ptlog stop
}

# json_totals 'KEY...': the first number of each key in the standard input, on one line.
json_totals() {
	awk -v keys="$1" '
		{ text = text $0 }
		END {
			count = split(keys, key, " ")
			for (i = 1; i <= count; i++) {
				found = match(text, "\"" key[i] "\": *[0-9]+")
				number = found ? substr(text, RSTART, RLENGTH) : "none"
				sub(/.*: */, "", number)
				printf "%s%s", number, i < count ? " " : "\n"
			}
		}'
}

# total 'KEY...' [OPTION...]: those numbers from "ptdump stat", on one line.
total() {
	total_keys=$1
	shift
	ptdump stat --json "$@" "$trace" 2>/dev/null | json_totals "$total_keys"
}

# calls_of 'FUNCTION...' [OPTION...]: how often the trace enters each, on one line. The word
# "gaps" follows if there are any.
calls_of() {
	calls_names=$1
	shift
	{
		ptdump top --csv --strict "$@" "$trace" 2>/dev/null
		echo "status,$?"
	} | awk -F, -v names="$calls_names" '
		NR == 1 { for (i = 1; i <= NF; i++) column[$i] = i }
		NF == 2 { ending = $2 == 0 ? "" : $2 == 3 ? " gaps" : " failed"; next }
		{ calls[$column["function"]] += $column["calls"] }
		END {
			count = split(names, name, " ")
			for (i = 1; i <= count; i++)
				printf "%d%s", calls[name[i]], i < count ? " " : ending "\n"
		}'
}

was_called() {
	calls_of "$1" | grep -q '^[1-9]'
}

# functions: the names of all that ran, sorted, on one line.
functions() {
	ptdump top --self --csv "$trace" | awk -F, '
		NR == 1 { for (i = 1; i <= NF; i++) column[$i] = i; next }
		{ print $column["function"] }' | sort -u | paste -s -d ' '
}

logged_threads() {
	ptlog threads | awk '$1 ~ /^[0-9]+$/ { print $1 }' | sort -un
}

# equals_log NAME THREADS: the log has that many threads, and each decodes to exactly its log.
equals_log() {
	on_model || { skip "$1" "needs the model's log"; return; }
	log_threads=0
	log_lines=0
	for log_tid in $(logged_threads); do
		ptlog ips --tid "$log_tid" >"$tmp/wanted"
		ptdump insn --ips --tid "$log_tid" "$trace" >"$tmp/got" 2>"$tmp/decode"
		if ! cmp "$tmp/wanted" "$tmp/got" >>"$tmp/decode" 2>&1; then
			fail "$1" "thread $log_tid differs from the log" || diag_file "$tmp/decode"
			return
		fi
		log_threads=$((log_threads + 1))
		log_lines=$((log_lines + $(wc -l <"$tmp/wanted")))
	done
	is "$1" "$log_threads $(total 'instructions gaps')" "$2 $log_lines 0"
}

# equals_traced NAME: the decode is what the model's CPUs traced of one thread, and has no gap.
equals_traced() {
	on_model || { skip "$1" "needs the model's log"; return; }
	ptlog ips --traced >"$tmp/wanted"
	ptdump insn --ips --strict "$trace" >"$tmp/got" || echo "status $?" >>"$tmp/got"
	same "$1" "$tmp/got" "$tmp/wanted"
}

# said REGEX: the last recorder has written such a line to stderr.
said() {
	grep -Eq -- "$1" "$tmp/err"
}

# start_recorder ARG...: records in the background, and returns once it has begun. Sets $recorder.
start_recorder() {
	rm -f "$trace" "$tmp/ready"
	mkfifo "$tmp/ready"
	ptdump record --no-compress --ring-size 1M -o "$trace" --ready-fd 9 "$@" \
		9>"$tmp/ready" 2>"$tmp/err" 3>&- 4<&- &
	recorder=$!
	read -r _ <"$tmp/ready" || { diag_file "$tmp/err"; bail_out "the recorder did not start"; }
}

# end_recorder [SIGNAL]: waits for it, and sets $status.
# shellcheck disable=SC2120
end_recorder() {
	[ $# = 0 ] || kill -s "$1" "$recorder"
	status=0
	wait "$recorder" || status=$?
}

# start_server COMMAND...: it prints a line whenever it waits for one. Sets $server.
start_server() {
	rm -f "$tmp/requests" "$tmp/replies"
	mkfifo "$tmp/requests" "$tmp/replies"
	"$@" <"$tmp/requests" >"$tmp/replies" &
	server=$!
	exec 3>"$tmp/requests" 4<"$tmp/replies"
	read -r _ <&4
}

ask_server() {
	echo >&3
	read -r _ <&4
}

end_server() {
	exec 3>&- 4<&-
	wait "$server"
}

# all_in STATE PID: every thread of it.
all_in() {
	for stat in "/proc/$2/task"/*/stat; do
		read -r _ _ state _ <"$stat" && [ "$state" = "$1" ] || return
	done
}

is_asleep() {
	all_in S "$1"
}

# await COMMAND...: waits up to a minute for it to succeed.
await() {
	await_tries=$((600 * ${PTMOD_TIME_FACTOR:-1}))
	until "$@"; do
		[ $((await_tries -= 1)) -gt 0 ] || return 1
		sleep 0.1
	done
}
