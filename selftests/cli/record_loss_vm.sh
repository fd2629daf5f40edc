#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# Small rings and a slow reader: no loss is silent, and --lossless has none.
# vm:
# vm-full: --unkind 5
# vm-full: --profile recent --unkind 6
. "$(dirname "$0")/../tap.sh"
. "$top/selftests/cli/record.sh"
need_model

interpreter=$workloads/interpreter
printf x >"$tmp/1"
printf xx >"$tmp/2"

# has_state PID STATES: the process is in one of these states, as ps names them.
has_state() {
	grep -q "^State:.[$2]" "/proc/$1/status"
}

# The reader stands still for the whole of the first request, or until the server waits for it.
slowed() {
	start_server 150000 taskset 1 "$subject"
	ptlog start --comm subject
	start_recorder --ring-size 256K -p "$server" "$@"
	for _ in 1 2; do
		kill -s STOP "$recorder"
		echo >&3
		await is_idle
		kill -s CONT "$recorder"
		read -r _ <&4
		await has_state "$recorder" S
	done
	end_server
	end_recorder
	ptlog stop
}
done_testing
