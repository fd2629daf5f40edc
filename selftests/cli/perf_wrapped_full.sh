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
cat >"$tmp/record" <<'END'
set -e
ptlog start
taskset 1 perf record --no-bpf-event --no-buildid-cache --buildid-mmap -m 16,256K -Se \
	-e intel_pt//u -o /tmp/at-exit.data -- sh travel
ptlog stop
cp /tmp/at-exit.data .
cp "$PTMOD_VM_LOG" at-exit.log
for form in snapshot thread-snapshot; do
	ptlog start
	"$1" "$2" "$PWD" $form
	ptlog stop
	cp "$PTMOD_VM_LOG" $form.log
done
END
in_machine "cd '$tmp' && sh record '$top/selftests/cli/perf-forms' '$workloads'"

for form in at-exit snapshot thread-snapshot; do
	fails "$form: what was overwritten is a gap" 3 'ring full' ptdump stat --strict $form.data
	check "$form: it stands where flow is missing, and nothing counts twice" \
		"$build/selftests/zoo/against_log_tool" $form.data $form.log
done
done_testing
