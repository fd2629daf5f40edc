#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# A file that is written in place, and lost sideband: the flow is right, or a gap.
. "$(dirname "$0")/../tap.sh"
. "$top/selftests/cli/record.sh"
. "$top/selftests/cli/record_files.sh"

record -- sh -c "$twice; $rewrite make code 1; $rewrite write code"
within "a file that changes between runs, and while it is mapped" 2000 3000 2000
is "the runs before each change are whole" "$first" 2000

# The second map at that address is among the records that are lost, and nothing follows them.
"$rewrite" make code 1
"$rewrite" make code2 2
record --lossy --ring-size 4M -- taskset 1 sh -c "kill -STOP \$PPID; $rewrite run code
	taskset 2 $rewrite storm 15000 $rewrite run code2; kill -CONT \$PPID; sleep 1; $rewrite run code2"
is "lost sideband is a gap, with the code before and after it whole" "$(ran "")" "1000 1000"
like "which the recording tells of" "$(ptdump stat "$trace" 2>&1)" 'were lost while'
done_testing
