#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# Files that are written in place, in each way of recording: the flow is right, or a gap.
# vm:
# timeout: 600
. "$(dirname "$0")/../tap.sh"
. "$top/selftests/cli/record.sh"
. "$top/selftests/cli/record_files.sh"

record --live top --by ip --csv --report live -- sh -c "$twice; $twice"
is "a file that is overwritten between runs" "$(ran "") $(total gaps)" "2000 2000 0"
is "likewise live" "$(ran live)" "2000 2000"

record --flight -- sh -c "$twice"
is "likewise in a flight recorder" "$(ran "")" "1000 1000"

start_server sh -c "echo; read _; $twice"
start_recorder -p "$server"
end_server
end_recorder
is "likewise after attaching" "$(ran "") $(total gaps)" "1000 1000 0"

# Copies of a program share a build ID, and here differ in what the workload writes.
cp "$rewrite" patched
sed 's/\x0f\x1f\x84\x00\x00\x00\x00\x00\xc3/\x90\x90\x90\x90\x90\x90\x90\x90\xc3/' patched >other
cp patched twin
record -- sh -c "./patched make a 2; cat other >patched; ./patched make a 2; ./twin make a 2"
is "a program is stored once for each content, whatever its build ID" \
	"$(ptdump info "$trace" | grep -c "^ .* $tmp/") $(total gaps)" "2 0"

for how in write store open; do
	"$rewrite" make code 1
	record --live top --by ip --csv --report live -- "$rewrite" "$how" code
	within "$how: a file that changes while it is mapped" 1000 2000 1000
	is "$how: the run before the change is whole" "$first" 1000
	like "$how: likewise live" "$(ran live)" '^(0|1000) (1[0-9]{3}|2000)$'
done

# With the recorder stopped, the first version is gone before it can be copied.
stopped="kill -STOP \$PPID; $twice; sleep 0.1; $rewrite run code; kill -CONT \$PPID"
record --lossy -- sh -c "$stopped"
within "a file that was overwritten before it was copied" 1000 2000 1000
record -a --ring-size 32M -- sh -c "$stopped"
within "likewise on all CPUs" 1000 2000 1000

done_testing
