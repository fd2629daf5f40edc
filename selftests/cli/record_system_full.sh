#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# Recordings of the kernel and of the whole system, and while CPUs come and go.
# vm:
. "$(dirname "$0")/../tap.sh"
. "$top/selftests/cli/record.sh"

small=$workloads/subject32

start_server taskset 1 "$subject" serve 200
for task in "/proc/$server/task"/*; do worker=${task##*/}; done
logged subject ask_server
start_recorder -C 0 --ring-size 16M
ask_server
end_recorder INT
is "-C sees what runs on the CPU" "$(calls_of marked --tid "$worker")" 1
start_recorder -C 1 --ring-size 16M
ask_server
end_recorder INT
is "and nothing of the others" "$(calls_of marked)" 0

if on_model; then
	start_recorder -a --cr3 "$(ptlog spaces --tid "$worker")"
	ask_server
	end_recorder INT
	is "--cr3 keeps one address space of the whole system" \
		"$(calls_of marked) $(total instructions)" "1 $(total instructions --tid "$worker")"
fi

end_server

record -a --ring-size 16M -- "$subject" threads 100
is "-a decodes new processes" "$(calls_of churn)" 30

record --kernel-only --filter __task_pid_nr_ns -- "$small"
is "--kernel-only with a filter on a kernel function" "$(functions) $(total gaps)" \
	"__task_pid_nr_ns 0"

record -a --ring-size 16M --live top --csv --report "$tmp/live" -- "$small"
like "--live decodes the whole system" "$(cat "$tmp/live")" '^ask_pid,60,'

record -a --flight=4M -- "$subject" crash 100
like "a flight recorder of the whole system keeps a crash" "$(cat "$tmp/err")" \
	'snapshot 1: crash \(SIGSEGV\)'
is "up to the fault" "$(calls_of fault | cut -d ' ' -f 1)" 1

on_model || done_testing

start_server sh -c "while echo; read -r _; do read -r _ </sys/class/net/dummy0/statistics/rx_bytes; done"
start_recorder --kernel-only --lossless --ring-size 8M -p "$server"
modprobe dummy numdummies=1
at_exit "rmmod dummy"
ask_server
end_server
end_recorder
is "a module that is loaded during the trace" "$(calls_of dummy_get_stats64)" 1

online=/sys/devices/system/cpu/cpu1/online
at_exit "echo 1 >$online"
start_server sh -c "while echo; read -r _; do taskset 2 $small; done"
echo 0 >$online
start_recorder -p "$server"
echo 1 >$online
await taskset 2 true
sleep 1
ask_server
# The recorder dates a suspend only to within two of its ticks, and doubts what ran in those.
sleep 1
echo mem >/sys/power/state
sleep 1
ask_server
end_server
end_recorder
is "new programs decode on a CPU that came online, and after a suspend" \
	"$status $(calls_of ask_pid | cut -d ' ' -f 1)" "0 40"
like "what the CPU may have missed is reported" "$(ptdump stat "$trace" 2>&1)" 'CPU hotplug and suspend'
done_testing
