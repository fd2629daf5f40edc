#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# Stacks that are switched, and calls that only look irregular.
# timeout: 900
. "$(dirname "$0")/../tap.sh"

cd "$tmp" || exit
switches='return jump label longjmp ucontext'
echo 'int getpid(void); void ask(void) { getpid(); } int main(void) { ask(); ask(); }' >lazy.c
cc -fuse-ld=mold -Wl,-z,lazy -o lazy lazy.c || bail_out "mold is missing"

cat >record <<END
sample() {
	name=\$1
	shift
	ptdump record -q --no-compress -o /tmp/\$name.ptm "\$@" >\$name.out && cp /tmp/\$name.ptm .
}
sample fibers -- sh -c 'for s in $switches; do for k in distinct outer; do
	$workloads/fibers \$s \$k 3 50; done; done; ./lazy; $workloads/odd_calls'
for s in return:by_return label:by_label longjmp:transfer ucontext:swapcontext; do
	sample \${s%:*} --stack-switch \${s#*:} -- $workloads/fibers \${s%:*} outer 3 50
done
sample nested -- $workloads/odd_calls 10 sleep
mkfifo /tmp/go
$workloads/odd_calls - <>/tmp/go &
until grep -q '^0 0x0 ' /proc/\$!/syscall; do sleep 0.1; done
sample midway -p \$! --ready-fd 3 3>/tmp/go
ptdump record -o /tmp/no.ptm --stack-switch longjmp -- $workloads/fibers 2>refused || true
END
"$top/selftests/machine/ptmod-vm" -c 'sh -e record' >log 2>&1 || { diag_file log; bail_out "no recordings"; }

# figures FUNCTION OPTION...: its calls that are whole, partial and ambiguous.
figures() {
	ptdump latency --json "$@" 2>/dev/null | jq -r '"\(.calls) \(.partial_calls) \(.ambiguous_calls)"'
}

# spins OPTION...: for each outermost function, the sizes of its calls of spin(); one, if all is right.
spins() {
	ptdump calls --json "$@" | jq -r 'select(.function) | "\(.type) \(.depth) \(.function) \(.instructions)"' |
		awk '$1 == "call" && $3 ~ /^(outer_|first|second|third|.ambiguous)/ { root = $3 }
			$1 == "return" && $3 == "spin" { print root, $4 }' | sort -u | cut -d ' ' -f 1 | paste -s -d ' '
}

# shellcheck disable=SC2046
set -- $(ptdump calls --json -f main -d 1 fibers.ptm | jq -r 'select(.function and (.resumed | not) and .type == "call").pid')
for switch in $switches; do
	is "$switch: 50 turns are 50 calls" "$(figures turn --pid "$1" fibers.ptm)" "47 3 0"
	is "$switch: each on its own stack" "$(spins --pid "$1" fibers.ptm)" "first second third"
	fails "$switch: fibers that look alike have no times" 1 "47 calls of 'turn' are ambiguous" \
		ptdump latency turn --pid "$2" fibers.ptm
	is "$switch: and no likely callers" "$(spins --pid "$2" fibers.ptm)" \
		"[ambiguous] [ambiguous] [ambiguous] outer_first outer_second outer_third"
	is "$switch: but they are counted" "$(ptdump top --json -n 0 --pid "$2" fibers.ptm |
		jq '.rows[] | select(.function == "turn").calls')" 50
	shift 2
done
for switch in return label longjmp ucontext; do
	is "$switch: --stack-switch tells them apart" \
		"$(figures turn $switch.ptm), $(spins $switch.ptm)" "47 3 0, outer_first outer_second outer_third"
done
like "it refuses a function that never comes back" "$(cat refused)" "does not both leave a stack and come back"

is "mold's lazy PLT" "$(ptdump export --format folded --pid "$1" fibers.ptm | sed -n 's/.*;main;\(.*getpid\) .*/\1/p')" \
	"ask;getpid"

# tree FUNCTION: the calls of the program's own functions below it, with their depths and marks.
tree() {
	ptdump calls --json -f "$1" --pid "$odd" fibers.ptm | jq -r 'select(.type == "return" and (.object | test("odd_calls"))) |
		"\(.depth):\(.function)\(if .kind == "tail call" then "~" else "" end)\(if .unwound then "!" else "" end)\(if .ambiguous or .inferred then "?" else "" end)"' |
		paste -s -d ' '
}
odd=$2
is "no rule depends on a name" "$(tree names)" \
	"2:start~ 1:switch_to 2:start~ 1:longjmp_later 2:start~ 1:setcontext 0:names"
is "push and jmp is a call, and pop and jmp a return" "$(tree pushes)" "1:start 1:start 1:pops 0:pushes"
is "a label is no function" "$(tree labels)" "0:labels"
is "a growing frame is no switch" "$(tree grows)" "1:start 1:start 0:grows"
is "later returns tell which level a longjmp went to" "$(tree nest)" \
	"4:nest! 3:nest! 3:start 2:nest 1:nest 0:nest"

is "pop and jmp lead to callers from before the trace" \
	"$(ptdump export --format folded --weight instructions midway.ptm | sed -En 's/.*;(main;.*(late|start)) .*/\1/p' | sort | xargs)" \
	"main;waits;pops_and_loads;pops_late main;waits;start"
is "a recursion's time counts once" "$(ptdump latency --json descend nested.ptm | jq '.calls, .total_ns == .max_ns' | xargs)" "10 true"
is "a wait has the time of its start" "$(ptdump calls --json -f usleep nested.ptm | jq -s '
	(map(select(.type == "on-cpu")) | max_by(.duration_ns)) as $wait |
	$wait.duration_ns > 1e8 and $wait.time_ns + $wait.duration_ns <= .[-1].time_ns + 1')" true

# A call is interrupted at its target, trace is lost, and the flow comes back to that instruction.
printf '%s\n' '.globl _start; .type _start, @function; _start: call once; syscall; .size _start, 7' \
	'.org 16; .type once, @function; once: ret; .size once, 1' >once.s
cc -nostdlib -static -Wl,-Ttext=0x1000,-Ttext-segment=0,--build-id=none -o once once.s
psb='\2\202\2\202\2\202\2\202'
# shellcheck disable=SC2059
printf "$psb$psb\2\43\231\1\61\0\20\75\20\20\1\2\363\231\1\61\20\20\55\5\20\1" >once.pt
is "a call that a gap interrupts at its start counts once" \
	"$(ptdump calls --json --elf once once.pt 2>/dev/null |
		jq 'select(.type == "call" and .function == "once").inferred' | xargs)" "null true"
done_testing
