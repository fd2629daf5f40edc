#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# How "ptdump record" treats its command: its surroundings, its end, and signals.
# vm:
. "$(dirname "$0")/../tap.sh"
. "$top/selftests/cli/record.sh"

cd "$tmp" || exit 1
small=$workloads/subject32

cat >surroundings <<'END'
ulimit -n
echo /proc/self/fd/*
while read -r key value; do
	case $key in SigBlk: | SigIgn:) echo "$key $value" ;; esac
done </proc/self/status
END
chmod +x surroundings
prlimit --nofile=12: sh ./surroundings >plain
prlimit --nofile=12: ptdump record -q --no-compress -o "$trace" -- ./surroundings >traced
same "a script without #! has its own limits, descriptors and signals" traced plain

record -- sh -c "for _ in 1 2 3 4 5 6 7 8 9 10; do $small & $small & $small; done; wait"
is "many short processes" "$(calls_of ask_pid)" 600

record -- sh -c "$subject crash 10; exit 9"
like "a child's crash is reported" "$(cat err)" 'process [0-9]+ died: Segmentation fault'
is "with the command's own status" "$status" 9
like "and it is the one that 'crash' shows" "$(ptdump crash "$trace" 2>&1)" 'SIGSEGV|Segmentation'

# The daemon waits for a line, long after the command has ended.
mkfifo go
daemon="{ read -r _ <go; exec $small; } &"
record -- sh -c "$daemon"
like "a daemon that outlives the command is reported" "$(cat err)" '1 of its tasks ran on; --wait-all'
echo >go
start_recorder --wait-all -- sh -c "$daemon exit 5"
await said 'the command has ended'
echo >go
end_recorder
is "--wait-all records it, and keeps the command's status" "$status $(calls_of ask_pid)" "5 20"

start_recorder --duration 100ms -- sh -c 'read -r _ <go; exit 6'
await said 'runs on untraced'
run ptdump info "$trace"
is "after --duration the file is whole, though the command runs on" \
	"$status $(cat out err | grep -c 'cut off')" "0 0"
check "and the CPUs are free" ptdump record -o other -- "$small"
echo >go
end_recorder
is "and its status comes in the end" "$status" 6

# Only a terminal's Ctrl-C goes to the whole foreground group, and ends the shell's script too.
cat >loop <<END
ptdump record --no-compress -o "$trace" --ready-file ready.txt -- sh -c 'read -r _ <go'
echo survived >survivor
END
if command -v script >/dev/null && command -v bash >/dev/null && [ -e /dev/pts/ptmx ]; then
	rm "$trace"
	{
		await test -s ready.txt
		printf '\003'
		await test -e ended
	} | {
		SHELL=/bin/sh env --default-signal=INT script -qec 'exec bash loop' /dev/null >screen
		echo $? >ended
	}
	like "Ctrl-C completes the file" "$(cat screen)" 'wrote .*trace.ptm'
	is "and ends the script that ran ptdump" "$(cat ended; echo surviv*r)" "130
surviv*r"
else
	skip "Ctrl-C" "no terminal can be made"
fi

start_recorder -- sh -c "trap '' TERM; echo \$\$ >stubborn; read -r _ <go"
await test -s stubborn
end_recorder TERM
like "a command that ignores the signal is left to run" "$status $(grep ignores err)" \
	"^143 .* process $(cat stubborn) ignores SIGTERM"
echo >go

mkfifo unread
ptdump record -o unread -- touch ran 2>err &
recorder=$!
await grep -qs wait_for_partner "/proc/$recorder/wchan"
end_recorder TERM
is "a signal ends the wait for a FIFO's reader" "$status $(echo ra*n)" "143 ra*n"
done_testing
