#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# The stacks that calls rebuilds equal those that the C library's unwinder found at run time.
# timeout: 900
. "$(dirname "$0")/../tap.sh"
. "$top/selftests/cli/samples.sh"

# stacks NAME [OPTION...]: the stack at each probe, in $tmp/got.
stacks() {
	name=$1
	shift
	ptdump calls --json "$@" "$name.ptm" >"$tmp/calls" || bail_out "calls failed on $name.ptm"
	awk -f "$top/selftests/cli/stacks.awk" "$tmp/calls" >"$tmp/got"
}

# marked MARK: the t_ functions whose return in $tmp/calls has it.
marked() {
	grep '"type": "return"' "$tmp/calls" | grep -F "$1" |
		sed -n 's/.*"function": "\(t_[a-z_0-9]*\)".*/\1/p' | uniq | paste -s -d ' '
}

# construct WHAT REGEX: the probes that match.
construct() {
	grep -nE "$2" "$tmp/got" >"$tmp/part"
	grep -nE "$2" stacks.out >"$tmp/truth"
	same "$1" "$tmp/part" "$tmp/truth"
}

stacks stacks
construct "tail calls" ^t_tail
construct "PLT stubs, lazy and bound" ^t_plt
construct "longjmp out of a recursion" ^t_longjmp
construct swapcontext '^t_(swapcontext|first|second|third)'
construct "signal handlers: nested, for a fault, and left by siglongjmp" ^t_signal
construct retpolines ^t_retpoline
construct "a child, whose trace starts in the middle of its stack" ^t_midstack
same "there are no other probes, calls nest, and time never runs backwards" "$tmp/got" stacks.out
is "what longjmp leaves is marked" "$(marked '"unwound"')" "t_descend t_handler t_hang_up"
is "handlers are marked" "$(marked '"kind": "signal"')" t_handler
is "the child's callers are inferred" "$(marked '"inferred"')" "t_forked t_midstack"
like "tail calls are marked" "$(marked '"tail call"')" '^t_tail_2 |t_leaf t_tail_2 '
unlike "stubs are hidden" "$(cat "$tmp/calls")" '"function": "[^"]*(@plt|_indirect_thunk)'
like "--stubs shows a PLT stub" "$(ptdump calls --stubs -f t_sort stacks.ptm)" 'qsort@plt'
like "and a thunk" "$(ptdump calls --stubs -f t_thunk -d 2 stacks.ptm)" '__x86_indirect_thunk'
thunks() {
	ask '.rows[] | select(.function // "" | test("^(__x86_.*thunk|__llvm_|.thunks)")) |
		"\(.function) \(.object) \(.self) \(.calls // 0)"' top "$@" variants.ptm | sort
}
thunks >"$tmp/thunks"
like "top has a row without calls for an object's thunks" "$(cat "$tmp/thunks")" \
	'^\[thunks\] .*/stacks-retpoline [1-9][0-9]* 0$'
unlike "and none for each" "$(cat "$tmp/thunks")" '^__'
is "as has top --self" "$(thunks --self)" "$(cat "$tmp/thunks")"
stacks stacks --no-lookahead
is "without lookahead, callers appear only when they are returned to" \
	"$(tail -n 2 "$tmp/got" | paste -s -d ,)" "t_forked probe,t_midstack probe"

stacks exceptions
same "C++ exceptions through cleanups, a rethrow and a recursion" "$tmp/got" exceptions.out
like "C++ names are demangled" "$(ptdump calls -f t_guarded -d 2 exceptions.ptm)" " shop::refuse<int>\("

ptdump calls --json variants.ptm |
	awk -v symbols=symbols -v by_program=1 -f "$top/selftests/cli/stacks.awk" >"$tmp/all"
unlike "a shell that forks and execs nests too" "$(cat "$tmp/all")" '^line '
for name in $variants; do
	# Without optimisation there are no tail calls, and so the truth is another.
	case $name in
	stacks-O0) truth=$name.out ;;
	*) truth=${name%%-*}.out ;;
	esac
	sed -n "s/^$name: //p" "$tmp/all" >"$tmp/got"
	same "$name, with a C library that has no debug file" "$tmp/got" "$truth"
done

# own OPTION...: the calls of the program's own functions, with their depths below main.
own() {
	ask 'select(.function // "" | test("^(main|collatz|describe)$")) | "\(.type) \(.depth) \(.function)"' \
		calls --function main "$@"
}
own covered.ptm >"$tmp/truth"
own filtered.ptm >"$tmp/got"
same "calls that leave an address filter" "$tmp/got" "$tmp/truth"
like "a deep recursion shows its depth as a number" "$(ptdump calls overflow.ptm | grep -m 1 '<')" \
	'^.{34} {202}<101> '

stacks kernel
same "with the kernel: system calls, faults, interrupts and switches" "$tmp/got" kernel.out
# For each call: its kind, its caller and its name.
awk -F '"' '$4 == "call" {
	depth = $9; gsub(/[^0-9]/, "", depth)
	tid = $0; sub(/.*"tid": /, "", tid)
	name[tid + 0, depth] = $12
	print $20 ":" name[tid + 0, depth - 1] ">" $12
}' "$tmp/calls" | sort -u >"$tmp/edges"
like "a timer interrupt lies inside the loop that it came in" "$(cat "$tmp/edges")" \
	'^interrupt:t_signal>asm_sysvec_apic_timer_interrupt$'
like "a page fault inside the function that faulted" "$(cat "$tmp/edges")" \
	'^interrupt:t_touch>asm_exc_page_fault$'
like "a system call inside its caller" "$(cat "$tmp/edges")" '^system call:_*mprotect>entry_SYSCALL_64'
is "no interrupt is left open" "$(grep '"kind": "interrupt"' "$tmp/calls" | grep -c unfinished)" 0
done_testing
