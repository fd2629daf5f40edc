#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# Mistakes in "ptdump record" that need no PT to be found: each gets one clear message.
. "$(dirname "$0")/../tap.sh"
. "$top/selftests/cli/record.sh"

cd "$tmp" || exit 1
echo precious >trace.ptm
: >plain
printf '#!/bin/sh\n' >local-script
chmod +x local-script

fails "nothing to record" 2 'needs a command, or one of -p' ptdump record
fails "command not found" 1 'no-such-program: command not found; check .* PATH' \
	ptdump record -- no-such-program
is "in one line" "$(wc -l <"$tmp/err")" 1
fails "a command that is here, but not in PATH" 1 'write \./local-script' ptdump record local-script
fails "a command that is not executable" 1 'cannot run \./plain: Permission denied' \
	ptdump record ./plain
fails "output in a missing folder" 1 'cannot write none/x: No such file.*-o' \
	ptdump record -o none/x -- true
fails "output that is a folder" 1 'cannot write \.: Is a directory' ptdump record -o . -- true
mkdir other.old
echo precious >other
fails "no place for the old recording" 1 'cannot keep other as .*other.old' \
	ptdump record -o other -- true
fails "the kernel, live" 2 'only user mode is decoded live' ptdump record --live top -k true
fails "nothing to wait for" 2 'is for a command' ptdump record --wait-all -a
fails "an option that needs one that is off" 2 'both asked for' \
	ptdump record --no-mtc --mtc-period 3 true
fails "no such process" 1 'there is no process 2147483647' ptdump record -p 2147483647
fails "a process that is no VMM" 2 'runs no KVM virtual machine' ptdump record --vm $$
fails "a bad list of processes" 2 'ids such as' ptdump record -p 1,,2
for list in 3-1 '0,' x 1-2-3 99999; do
	fails "the list of CPUs $list" 2 'no list of CPUs' ptdump record -C $list
done
fails "lossless and lossy" 2 'leave out one' ptdump record --lossless --lossy true
fails "lossless CPUs" 2 'needs a command or -p' ptdump record -a --lossless
fails "a lossless flight recorder" 2 'leave out --lossless' ptdump record --flight --lossless true
fails "a ring too small" 2 'from 16K to 1G' ptdump record --ring-size 4K true
fails "an option both on and off" 2 'both asked for' ptdump record --mtc --no-mtc true
fails "a trigger without its time" 2 'slow:FUNCTION:TIME' ptdump record --trigger slow:main true
fails "a closed --ready-fd" 2 'descriptor 77 is not open' ptdump record --ready-fd 77 true
mkfifo fifo
ptdump record --ready-file fifo -- no-such-program 2>/dev/null &
is "a script that waits on --ready-file learns of a failure" "$(timeout 60 cat fifo; echo $?)" 0
wait
echo 1234 >stale
run ptdump record --ready-file stale -- no-such-program
check "and finds no stale file" test ! -e stale
fails "an unknown function" 1 "no function or object 'mian' in subject .*FUNCTION@PATH" \
	ptdump record --filter mian -- "$subject"
fails "a function that the named object lacks" 1 "no function 'main@libc.so.6'" \
	ptdump record --filter main@libc.so.6 -- "$subject"
fails "an object as a trigger" 1 "no function 'libc.so.6'" \
	ptdump record --trigger enter:libc.so.6 -- "$subject"
fails "a backward range" 2 'no range' ptdump record --filter 0x20-0x10 true
fails "a user function on whole CPUs" 1 'whole CPUs' ptdump record -a --filter main
fails "too many ranges" 1 "'churn' makes more than 4" ptdump record --filter main --filter puts \
	--filter libc.so.6 --filter "plugin_work@$workloads/libsubject.so" --filter churn "$subject"

if [ -e /dev/ptrace ]; then
	skip "no driver" "the module is loaded"
else
	if grep -qw intel_pt /proc/cpuinfo; then
		obstacle='module is not loaded.*modprobe'
	else
		obstacle='no Intel PT.*ptmod-vm'
	fi
	fails "record says why it cannot trace" 1 "$obstacle" ptdump record -- touch ran
	fails "so does check" 1 "$obstacle" ptdump check --selftest
	like "and its JSON" "$(ptdump check --json 2>/dev/null)" '"can_trace": ?false'
fi
is "no failure ran the command or touched a file" "$(cat trace.ptm; echo trace* ran*)" \
	"precious
trace.ptm ran*"

: >empty
fails "an empty input" 1 'empty' ptdump stat empty
fails "a foreign input" 1 'subject.*(not|no) ' ptdump stat "$subject"
done_testing
