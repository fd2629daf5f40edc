#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# What each scope of "ptdump record" keeps.
. "$(dirname "$0")/../tap.sh"
. "$top/selftests/cli/record.sh"

# The copy is deleted while it runs, as after an upgrade.
cp "$subject" "$tmp/server"
start_server taskset 1 "$tmp/server" serve 200
rm "$tmp/server"
ask_server
! on_model || ptlog start
start_recorder -p "$server,$server"
ask_server
ask_server
end_recorder INT
ask_server
is "-p keeps what a running thread does between readiness and the signal" \
	"$status $(calls_of marked)" "0 2"
equals_traced "which equals the log"
! on_model || ptlog stop

for task in "/proc/$server/task"/*; do
	[ "${task##*/}" = "$server" ] || worker=${task##*/}
done
start_recorder -t "$worker" --filter marked
ask_server
end_recorder INT
is "-t, with a filter in the deleted file" "$(calls_of 'marked churn')" "1 0"

start_recorder -p "$server"
end_server
end_recorder
is "-p ends with the process" "$status" 0

record --no-children -- sh -c "$subject calls 1; :"
is "--no-children keeps the shell alone" "$(calls_of '__libc_start_main marked')" "1 0"

# In the container the program has another path and the pid 1. It waits until it has been copied.
mkdir "$tmp/root"
cp "$workloads/interpreter" "$tmp/root/inside"
mkfifo "$tmp/hold"
start_recorder --lossless -- \
	sh -c "exec unshare --pid --mount --fork --root $tmp/root /inside <$tmp/hold >/dev/null"
exec 3>"$tmp/hold"
await was_called random_operation
exec 3>&-
end_recorder
is "a program in a container" "$(calls_of random_operation)" 65536

rm "$trace"
unshare --pid --fork --mount-proc ptdump record -q -o "$trace" -- "$workloads/subject32"
is "the recorder in a container" "$(calls_of ask_pid)" 20

record --start-off -- "$build/selftests/lib/self_trace_tool" switch
is "--start-off: 1,000 switches give 1,000 calls" "$(calls_of 'wanted unwanted')" "1000 0"

check "a program records itself" "$build/selftests/lib/self_trace_tool" own "$trace"
is "1,000 starts and stops give 1,000 calls" "$(calls_of 'wanted unwanted')" "1000 0"
done_testing
