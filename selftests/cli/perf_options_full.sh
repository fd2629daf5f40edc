#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# More ways in which perf records, against perf script.
# shellcheck source=selftests/tap.sh
. "$(dirname "$0")/../tap.sh"
# shellcheck source=selftests/cli/perf.sh
. "$top/selftests/cli/perf.sh"

record_with_perf defaults attached kernel untimed cycles filter system lossy \
	samples running
form_equals_perf defaults 1
like "the machine's vdso comes from perf's cache" "$(ptdump top defaults.data)" 'vdso'
form_equals_perf attached 1
form_equals_perf kernel 1
form_equals_perf untimed 1
form_equals_perf cycles 1
form_equals_perf filter 1

tr -d ' ' <running.perf >wanted
same "running: with the code of the kernel that still runs, as perf script" running.ips wanted
like "running: which may have changed" "$(cat running.err)" 'patched itself since'

perf_script system.data
threads=$(ptdump info --all system.data 2>/dev/null | awk '$4 == "subject" { print $2 }')
is "system: the program's threads are named" "$(echo "$threads" | wc -w)" 4
for thread in $threads; do
	check "system: thread $thread has the instructions of perf script" \
		thread_equals system.data "$thread"
done

# perf decodes on into the bytes after a loss, so only the first stretch is comparable.
perf_script lossy.data
if grep -q 'Lost trace data' perf.errors; then
	fails "lossy: the loss is told" 3 'ring full' ptdump insn --strict lossy.data
	count=$(sed '/^\[.*gap/q' "$tmp/out" | grep -c '^[0-9a-f]\{16\} ')
	ptdump insn --ips lossy.data 2>/dev/null | head -n "$count" >got
	cat perf/* | head -n "$count" >wanted
	same "lossy: up to there, the instructions of perf script" got wanted
else
	equals_perf "lossy: perf kept up, and nothing is lost" lossy.data 1
fi

fails "samples: refused" 1 'without --aux-sample' ptdump insn samples.data
done_testing
