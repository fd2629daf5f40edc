#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# Several users of one machine: recordings side by side, and recording without root.
. "$(dirname "$0")/../tap.sh"
. "$top/selftests/cli/record.sh"

cd "$tmp" || exit 1

record_four() {
	n=1
	for options in --lossless --no-retcomp --no-mtc --flight=1M; do
		ptdump record -q --no-compress -o "$n.ptm" "$options" -- \
			"$workloads/subject32" >/dev/null &
		n=$((n + 1))
	done
	wait
}

logged subject32 record_four
if on_model; then
	for tid in $(logged_threads); do ptlog ips --tid "$tid" | cksum; done | sort >wanted
	for n in 1 2 3 4; do ptdump insn --ips --strict $n.ptm | cksum; done | sort >got
	same "four recordings at once, with their own options, each equal the log" got wanted
fi

start_server "$subject" serve 1
start_recorder -p "$server"
fails "a process is in one trace at most" 1 'being traced already' \
	ptdump record -o other -p "$server"
end_server
end_recorder

on_model || done_testing

paranoid=/proc/sys/kernel/perf_event_paranoid
at_exit "echo $(cat $paranoid) >$paranoid; chmod 600 /dev/ptrace"
echo 2 >$paranoid
chmod 666 /dev/ptrace
chmod 777 .
# The checkout may be closed to others.
cp "$workloads/subject32" .

# unprivileged BYTES COMMAND...: as the manual says, with that limit on locked memory.
unprivileged() {
	limit=$1
	shift
	prlimit --memlock="$limit" setpriv --reuid 65534 --regid 65534 --clear-groups \
		--inh-caps +perfmon --ambient-caps +perfmon "$@"
}

for limit in 8388608 65536; do
	trace=$tmp/$limit.ptm
	run unprivileged $limit ptdump record -q -o "$trace" -- ./subject32
	diag_file "$tmp/err"
	is "without root, the rings fit $limit bytes of locked memory" \
		"$status $(calls_of ask_pid)" "0 20"
done
fails "a size that was asked for is not changed" 1 'limit on locked memory' \
	unprivileged 8388608 ptdump record -C 0 --ring-size 8M -o other -- true
done_testing
