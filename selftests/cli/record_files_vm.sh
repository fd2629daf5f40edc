#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# Files that are written in place, and lost sideband: the flow is right, or a gap.
. "$(dirname "$0")/../tap.sh"
. "$top/selftests/cli/record.sh"

cd "$tmp" || exit 1
rewrite=$workloads/rewrite

# ran [CSV]: how often each version of the code ran. Only the first has a second NOP.
ran() {
	if [ $# = 0 ]; then ptdump top --by ip --csv "$trace" 2>/dev/null; else cat "$1"; fi | awk -F, '
		$1 == "0000000010000000" { all += $2 }
		$1 == "0000000010000001" { first += $2 }
		END { print first + 0, all - first }'
}

# within NAME FIRST SECOND LEAST: the versions ran that often. No more are shown, at least LEAST of
# the second, and what is missing comes with a gap.
within() {
	read -r first second <<-END
		$(ran)
	END
	diag "$first and $second"
	check "$1" test "$first" -le "$2" -a "$second" -le "$3" -a "$second" -ge "$4" -a \
		\( $((first + second)) = $(($2 + $3)) -o "$(total gaps)" -gt 0 \)
}

twice="$rewrite make code 1; $rewrite run code; $rewrite make code 2; $rewrite run code"

record --live top --by ip --csv --report live -- sh -c "$twice; $twice"
is "a file that is overwritten between runs" "$(ran) $(total gaps)" "2000 2000 0"
is "likewise live" "$(ran live)" "2000 2000"

record --flight -- sh -c "$twice"
is "likewise in a flight recorder" "$(ran)" "1000 1000"

start_server sh -c "echo; read _; $twice"
start_recorder -p "$server"
end_server
end_recorder
is "likewise after attaching" "$(ran) $(total gaps)" "1000 1000 0"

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
	like "$how: likewise live" "$(ran live)" '^1000 (1[0-9]{3}|2000)$'
done

# With the recorder stopped, the first version is gone before it can be copied.
stopped="kill -STOP \$PPID; $twice; sleep 0.1; $rewrite run code; kill -CONT \$PPID"
record --lossy -- sh -c "$stopped"
within "a file that was overwritten before it was copied" 1000 2000 1000
record -a --ring-size 32M -- sh -c "$stopped"
within "likewise on all CPUs" 1000 2000 1000

# The second map at that address is among the records that are lost, and nothing follows them.
"$rewrite" make code 1
"$rewrite" make code2 2
record --lossy --ring-size 4M -- taskset 1 sh -c "kill -STOP \$PPID; $rewrite run code
	taskset 2 $rewrite storm 15000 $rewrite run code2; kill -CONT \$PPID; sleep 1; $rewrite run code2"
is "lost sideband is a gap, with the code before and after it whole" "$(ran)" "1000 1000"
like "which the recording tells of" "$(ptdump stat "$trace" 2>&1)" 'were lost while'
done_testing
