#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# Small rings and a slow reader: no loss is silent, and --lossless has none.
# vm:
# vm-full: --profile recent --unkind 2
. "$(dirname "$0")/../tap.sh"
. "$top/selftests/cli/record.sh"
need_model

# Unless $short is set, each request makes more trace than a ring of 256 KiB holds.
begin() {
	start_server taskset 1 "$workloads/interpreter" ${short:+short}
	await is_asleep "$server"
	ptlog start --comm interpreter
	start_recorder -p "$server" "$@"
}

end() {
	end_server
	end_recorder
	ptlog stop
}

stop_reader() {
	kill -s STOP "$recorder"
	await all_in T "$recorder"
}

resume_reader() {
	kill -s CONT "$recorder"
	await is_asleep "$recorder"
}

# A request fills a sixth of the ring, and waits until the reader has nothing left to do.
short=yes
begin --ring-size 32K
short=
taskset -a -p 1 "$recorder" >/dev/null
chrt -a -f -p 1 "$recorder"
for _ in $(seq 150); do
	await is_asleep "$recorder"
	ask_server
done
end
check "the ring goes round 20 times" test "$(total trace_bytes)" -gt $((20 * 32768))
equals_log "and the stream is whole" 1

begin --ring-size 256K --strict
for _ in 1 2; do
	stop_reader
	ask_server
	resume_reader
done
end
like "a full ring is reported" "$(cat "$tmp/err")" 'lost in [0-9]+ gaps: a ring was full'
is "with the status of --strict, and as often in the recording" "$status $(total gaps)" \
	"3 $(sed -n 's/.*lost in \([0-9]*\) gaps.*/\1/p' "$tmp/err")"
ptlog ips >"$tmp/log"
is "all flow outside the gaps equals the log" \
	"$("$build/selftests/lib/outside_gaps_tool" "$trace" <"$tmp/log" 2>&1)" "3 stretches"

begin --ring-size 256K --lossless
stop_reader
echo >&3
is "under --lossless, the task waits for the reader" "$(timeout 1 head -n 1 <&4 | wc -l)" 0
resume_reader
read -r _ <&4
end
equals_log "and the whole log is there" 1

begin --ring-size 256K --lossless
stop_reader
echo >&3
end_recorder KILL
is "a dead reader releases the task" "$(timeout 60 head -n 1 <&4 | wc -l)" 1
end_server
ptlog stop
done_testing
