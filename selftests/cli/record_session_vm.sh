#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# How "ptdump record" treats its command, its file and the obstacles of a real machine.
. "$(dirname "$0")/../tap.sh"
. "$top/selftests/cli/record.sh"

cd "$tmp" || exit 1
small=$workloads/subject32

like "check finds that the machine can trace" "$(ptdump check)" 'can trace, in user and kernel'

echo first >trace.ptm
run ptdump record --no-compress -- sh -c 'cat; exit 7' <<END
through
END
is "the command's input, output and status are its own" "$status $(cat out)" "7 through"
is "an existing recording is kept" "$(cat trace.ptm.old)" first

printf '#!/no/such/interpreter\n' >broken
chmod +x broken
cp trace.ptm second
fails "a command that cannot start" 1 'cannot run ./broken.*interpreter' ptdump record ./broken
check "costs no recording" cmp second trace.ptm
is "and leaves no file" "$(cat trace.ptm.old; echo trace.ptm*)" "first
trace.ptm trace.ptm.old"

ptdump record -q -o - -- "$small" | cat >"$trace"
is "a recording goes through a pipe" "$(calls_of ask_pid)" 20

start_recorder -- sleep 600
fails "a second trace is refused" 1 'CPU [0-9]+ is busy with another ptmod trace' \
	ptdump record -o other -- "$small"
end_recorder TERM
is "a signal ends the recording and the command" "$status $(total gaps)" "143 0"

fails "no permission" 1 'no permission to open /dev/ptrace; run as root' \
	setpriv --bounding-set -all --inh-caps -all ptdump record -o other -- "$small"

if command -v perf >/dev/null && [ -e /sys/bus/event_source/devices/intel_pt ]; then
	fails "perf holds the hardware" 1 'is busy: perf holds' \
		perf stat -o /dev/null -a -e intel_pt//u -- ptdump check
else
	skip "perf holds the hardware" "no perf, or no intel_pt event"
fi

start_server "$subject" serve 20000
start_recorder -p "$server"
ask_server
await was_called marked
end_recorder KILL
end_server
is "after kill -9, the file holds what came before" "$(calls_of marked)" 1
like "and says that it is cut off" "$(ptdump stat "$trace" 2>&1)" 'cut'
head -c 11 "$trace" >stub
fails "a file cut inside its header is refused" 1 'cut' ptdump stat stub

mkdir disk
mount -t tmpfs -o size=2m tmpfs disk
at_exit "umount $tmp/disk"
head -c 12 /dev/zero >passes
fails "a full disk" 1 'No space left' ptdump record --no-compress --lossless -o disk/trace.ptm \
	-- "$workloads/interpreter" <passes
is "does not hurt the command" "$(wc -l <out)" 13
check "and leaves a file that opens" ptdump info disk/trace.ptm

if on_model; then
	rmmod ptmod
	fails "module not loaded" 1 'module is not loaded; load it with' ptdump record -- "$small"
	insmod "$PTMOD_KO"
fi
done_testing
