#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# perf's snapshots of rings that have wrapped, against the machine's log.
. "$(dirname "$0")/../tap.sh"
. "$top/selftests/cli/perf.sh"

# The shell goes to the other CPU, fills that ring a few times over, and comes back.
cat >"$tmp/travel" <<'END'
taskset -p 2 $$
i=0
while [ $i -lt 2000 ]; do i=$((i + 1)); done
taskset -p 1 $$
END
in_machine "cd '$tmp' && ptlog start &&
	taskset 1 perf record --no-bpf-event --no-buildid-cache --buildid-mmap -m 16,256K -Se \
		-e intel_pt//u -o /tmp/wrapped.data -- sh travel &&
	ptlog stop && cp /tmp/wrapped.data \"\$PTMOD_VM_LOG\" ."

fails "what the ring has overwritten is a gap" 3 'ring full' ptdump stat --strict wrapped.data
check "which stands where the thread's flow is missing" \
	"$build/selftests/zoo/against_log_tool" wrapped.data log
done_testing
