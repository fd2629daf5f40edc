#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# Goroutines, held against the runtime's own backtraces and clock; and whose time is whose.
# timeout: 900
. "$(dirname "$0")/../tap.sh"
. "$top/selftests/cli/slices.sh"

cd "$tmp" || exit
export GOCACHE="$build/go-cache"
go build -o goroutines "$top/selftests/workloads/goroutines.go" || bail_out "Go is missing"
strip -o stripped goroutines

cat >record <<END
sample() {
	name=\$1
	shift
	ptdump record -q --no-compress -o /tmp/\$name.ptm "\$@" >\$name.out && cp /tmp/\$name.ptm .
}
sample deep -- sh -c 'ulimit -s 65536; exec $workloads/odd_calls 300000'
sample stacks -- ./goroutines stacks
sample times -- env ./goroutines times
sample stripped -- ./stripped times
for round in 1 2 3 4; do sample filtered\$round --filter main.serve -- ./goroutines times; done
sample kernel --kernel -- ./goroutines times
sample unmarked --stack-switch none -- ./goroutines times
sample slow --trigger slow:main.serve:800ms -- ./goroutines times
sample watched --trigger slow:start:100s --trigger exit -- $workloads/odd_calls
mkfifo /tmp/go
taskset -c 0 sh -c 'read x; taskset -pc 1 \$\$; taskset -pc 0 \$\$' </tmp/go >/dev/null &
sample elsewhere -p \$! -C 0 --ready-fd 3 3>/tmp/go
echo 'taskset -pc 1 \$\$; taskset -pc 0 \$\$; sleep 0.1' >hop
sample alone -C 0 -- taskset -c 0 sh hop
sample alone-kernel -C 0 --kernel -- taskset -c 0 sh hop
sample both -C 0,1 -- taskset -c 0 sh hop
END
"$top/selftests/machine/ptmod-vm" -c 'sh -e record' >log 2>&1 || { diag_file log; bail_out "no recordings"; }

figure() {
	ptdump latency --json "$2" "$3" | jq ".$1"
}

is "a Go trigger has the call's first argument" \
	"$(ptdump info --json slow.ptm | jq -r '.snapshots[0].arguments.rax')" 0x1
is "a recursion of any depth" "$(figure calls descend deep.ptm) $(figure calls main deep.ptm)" "300000 1"
is "time on another CPU is not traced" "$(ptdump calls --json elsewhere.ptm 2>/dev/null |
	jq -r 'select(.type == "gap").cause' | sort -u)" "not traced"
like "and counts as a gap" "$(ptdump stat --json elsewhere.ptm 2>/dev/null | jq .gaps)" '^[1-9]'
# absences NAME: what the shell's thread does besides calls, from its exec on.
absences() {
	pid=$(sed -n "1s/^pid \([0-9]*\)'s.*/\1/p" "$1.out")
	ptdump calls --json --tid "$pid" "$1.ptm" 2>/dev/null | jq -r 'select(.type == "gap" or .type == "on-cpu") |
		.cause // "off"' | grep -x -e off -e 'not traced' | uniq | tail -n 2 | xargs
}
is "with -C alone too, and a later sleep is off the CPU" "$(absences alone)" "not traced off"
is "also with the kernel" "$(absences alone-kernel)" "not traced off"
is "but not if that CPU is traced" "$(absences both)" off
is "a trigger loses no call" "$(figure calls start watched.ptm)" 8
check "and its cost lies outside the function" \
	[ $((4 * $(figure min_ns start watched.ptm))) -lt "$(figure min_ns switch_to watched.ptm)" ]

ptdump calls --json stacks.ptm >go
sed 's/"main\.t/"t_/; s/"main\.probe"/"probe"/' go | awk -f "$top/selftests/cli/stacks.awk" | sed 's/t_/main.t/g' >got
same "Go: the stacks are the runtime's own" got stacks.out
like "with stacks that grow" "$(jq -r .function go | sort -u)" '^runtime.copystack'
like "and preemption by signal" "$(jq -r 'select(.resumed).function' go | sort -u)" '^runtime.asyncPreempt2'
is "one thread alone cannot tell what the others did with its goroutines" "$(for tid in $(jq .tid go | sort -u); do
	ptdump calls --json --tid "$tid" stacks.ptm; done | jq -r 'select(.resumed) | .ambiguous' | sort -u)" true
is "with all, nothing is ambiguous" "$(grep -c '"ambiguous"' go)" 0

# true_times NAME FUNCTION: how many calls lie inside the program's own times, and how many are over 0.9 s.
true_times() {
	sort -n "$1.out" >truth
	ptdump latency --list --json "$2" "$1.ptm" | jq '.duration_ns / 1000 | floor' | sort -n | paste - truth |
		awk '$1 <= $2 * 1.01 && $1 >= 20000 { fit++ } $1 >= 900000 { long++ } END { print fit, (long > 0) }'
}
is "Go: each call has its true time" "$(true_times times main.serve)" "12 1"
# In most rounds, the first that some thread shows is the end of a call that another began.
for round in 1 2 3 4; do
	is "also where the switch lies outside the filter" "$(true_times "filtered$round" main.serve)" "12 1"
done
is "and with the kernel" "$(true_times kernel main.serve)" "12 1"
is "stripped too" "$(true_times stripped main.serve)" "12 1"
is "without the breakpoint, calls are ambiguous, but none is lost" \
	"$(ptdump calls --json -f main.serve -d 1 unmarked.ptm | jq -s 'map(select(.type == "return" and (.suspended | not))) |
		length, any(.ambiguous)' | xargs)" "12 true"
like "a slow trigger catches a goroutine's call" "$(ptdump info slow.ptm)" 'slow main.serve \((89|9[0-9]|[1-9][0-9]{2})[0-9]\.'
commands='calls top stat'
slice_alike "a slice keeps the goroutines apart" times.ptm "$(window times.ptm main.serve 2000)"
done_testing
