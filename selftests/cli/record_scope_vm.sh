#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# What each scope and filter of "ptdump record" keeps.
# vm:
# vm-full: --profile recent --unkind 3
. "$(dirname "$0")/../tap.sh"
. "$top/selftests/cli/record.sh"

# The copy is deleted while it runs, as after an upgrade.
cp "$subject" "$tmp/server"
start_server taskset 1 "$tmp/server" serve 200
rm "$tmp/server"
ask_server
start_recorder -p "$server"
ask_server
ask_server
end_recorder INT
ask_server
is "-p keeps what a running thread does between readiness and the signal" \
	"$status $(calls_of marked) $(total gaps)" "0 2 0"

for task in "/proc/$server/task"/*; do worker=${task##*/}; done
start_recorder -t "$worker" --filter marked
ask_server
end_recorder INT
is "-t, with a filter in the deleted file" "$(calls_of marked) $(functions)" "1 marked"

start_recorder -C 0 --ring-size 16M
ask_server
end_recorder INT
is "-C sees what runs on the CPU" "$(calls_of marked) $(total gaps --tid "$worker")" "1 0"
start_recorder -C 1
ask_server
end_recorder INT
is "and nothing of the others" "$(calls_of marked)" 0

start_recorder -p "$server"
end_server
end_recorder
is "-p ends with the process" "$status" 0

record -a --ring-size 16M -- "$subject" threads 100
is "-a decodes new processes" "$(calls_of churn) $(total gaps)" "30 0"

record --no-children -- sh -c "$subject calls 1; :"
is "--no-children" "$(calls_of marked)" 0

# In the container the program has another path and the pid 1.
mkdir "$tmp/root"
cp "$workloads/subject32" "$tmp/root/inside"
record -- unshare --pid --mount --fork --root "$tmp/root" /inside
is "a program in a container" "$(calls_of ask_pid) $(total gaps)" "20 0"

record --filter marked --filter finale -- "$subject" calls 3
is "--filter by function, under ASLR" "$(functions) $(calls_of marked) $(total gaps)" \
	"finale marked 3 0"

record --filter libc.so.6 -- "$subject" calls 1
is "--filter by library" "$(calls_of __libc_start_main) $(calls_of main) $(total gaps)" "1 0 0"

plugin=$workloads/libsubject.so
record --filter "plugin_work@$plugin" -- "$subject" plugin 5 "$plugin"
is "--filter in a library that is loaded later, twice" "$(functions) $(calls_of plugin_work)" \
	"plugin_work 10"

record --stop-at finale -- "$subject" calls 3
is "--stop-at ends the trace, not the command" "$status $(calls_of marked) $(calls_of churn)" "0 3 3"

record --start-off -- "$build/selftests/lib/self_trace_tool" switch
is "--start-off: 1,000 switches give 1,000 calls" \
	"$(calls_of wanted) $(calls_of unwanted) $(total gaps)" "1000 0 0"

check "a program records itself" "$build/selftests/lib/self_trace_tool" own "$trace"
is "1,000 starts and stops give 1,000 calls" \
	"$(calls_of wanted) $(calls_of unwanted) $(total gaps)" "1000 0 0"
done_testing
