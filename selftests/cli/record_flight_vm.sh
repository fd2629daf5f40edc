#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# The flight recorder: every trigger, and that a snapshot ends at it.
# vm:
# vm-full: --profile recent --unkind 2
. "$(dirname "$0")/../tap.sh"
. "$top/selftests/cli/record.sh"

snapshots() {
	sed -n 's/^ptdump: snapshot [0-9]*: //p' "$tmp/err" | paste -s -d ,
}

has_snapshots() {
	[ "$(grep -c snapshot "$tmp/err")" -ge "$1" ]
}

# ends_like_log NAME: the snapshot is a proper tail of the log.
ends_like_log() {
	on_model || { skip "$1" "needs the model's log"; return; }
	ptdump insn --ips "$trace" >"$tmp/got"
	lines=$(wc -l <"$tmp/got")
	ptlog ips >"$tmp/log"
	[ "$lines" -lt "$(wc -l <"$tmp/log")" ] || lines=0
	tail -n "$lines" "$tmp/log" >"$tmp/wanted"
	same "$1" "$tmp/got" "$tmp/wanted"
}

logged subject record --flight=16K -- "$subject" churn 10000
is "the exit is a trigger" "$(snapshots)" exit
ends_like_log "its snapshot is the end of the log"

logged subject record --flight=16K -- "$subject" crash 10000
is "so is a crash" "$status $(snapshots)" "139 crash (SIGSEGV)"
ends_like_log "its snapshot ends at the fault"

record --trigger crash -- "$subject" churn 10
like "a trigger that never fires is reported" "$(cat "$tmp/err")" 'no trigger fired'

record --trigger enter:marked -- "$subject" calls 3
is "each entry of a function is a trigger" "$(snapshots)" "enter marked,enter marked,enter marked"
is "and nothing after the last is kept" "$(calls_of 'churn finale')" "3 0"

logged subject record --trigger enter:marked --snapshots 2 -- "$subject" calls 3
is "--snapshots ends the recording, not the command" "$status $(snapshots)" \
	"0 enter marked,enter marked"
if on_model; then
	entry=$(cat "$tmp/out")
	ptlog ips | awk -v entry="$entry" '$1 == entry "" && ++seen == 2 { exit } 1' >"$tmp/wanted"
	ptdump insn --ips "$trace" >"$tmp/got"
	same "two snapshots join, and are the log up to the second entry" "$tmp/got" "$tmp/wanted"
fi

record --trigger slow:request:1s -- "$subject" requests 20
like "one slow call in 40 is a trigger" "$(snapshots)" '^slow request \([0-9.]+ ms\)$'
check "it has the argument as the call began" said 'called with rdi=0x1 '
is "the snapshot ends with that call" "$(calls_of request)" 21

start_server "$subject" serve 100
start_recorder --trigger signal -p "$server"
for n in 1 2; do
	ask_server
	kill -s USR2 "$recorder"
	await has_snapshots $n
done
ask_server
end_recorder INT
end_server
is "two signals give two snapshots" "$(grep -c snapshot "$tmp/err") $(calls_of marked)" "2 2"
done_testing
