#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# crash shows the way to each kind of fault.
# timeout: 900
. "$(dirname "$0")/../tap.sh"
. "$top/selftests/cli/samples.sh"

# stack NAME: the signal, and the functions up to main or the thread's own.
stack() {
	ask '"\(.signal): " + ([.stack[].function] | .[:(index("main") // index("worker")) + 1] | join(" "))' \
		crash "$1.ptm"
}

line_of() {
	grep -n -F "$2" "$sources/$1" | cut -d : -f 1
}

run ptdump crash crash.ptm
report=$(cat "$tmp/out")
is "it succeeds quietly" "$status $(cat "$tmp/err")" "0 "
like "it names the signal and the place" "$report" \
	'^split [0-9]+ was killed by signal 11 \(Segmentation fault\) at [0-9.]+, on 0x[0-9a-f]+ in count_visit$'
is "the stack of a null pointer" "$(stack crash)" "11: count_visit handle_request main"
is "has the lines, from a separate debug file" "$(ask '.stack[:2][].line' crash crash.ptm)" \
	"$(line_of requests.c 'user->visits++' && line_of requests.c 'count_visit(find_user')"
like "the last calls show where the pointer came from" "$report" ' find_user\(\)'
like "the last instructions do too" "$report" 'return id == lost_user \? NULL'
like "the instruction that faulted is shown" "$(tail -n 1 "$tmp/out")" ' count_visit.*\[rdi\+0x4\]'
like "with its own bytes alone" "$(ask '.fault[0].bytes' crash crash.ptm)" '^..4704(01)?$'
ask '.instructions[].ip[2:]' crash --instructions 1000 crash.ptm >"$tmp/got"
ptdump insn --ips crash.ptm | tail -n 1000 | sed 's/^0*//' >"$tmp/wanted"
same "the last instructions are the end of the listing" "$tmp/got" "$tmp/wanted"
ask '.calls[] | .type + .function' crash --calls 9 crash.ptm >"$tmp/got"
ask 'select(.function and (.unfinished | not)) | .type + .function' calls crash.ptm | tail -n 9 >"$tmp/wanted"
same "and so are the last calls" "$tmp/got" "$tmp/wanted"
is "none of either may be asked for" \
	"$(ask '[.calls, .instructions | length] | add' crash --calls 0 --instructions 0 crash.ptm)" 0

is "a wild call" "$(stack wild)" "11: call_back main"
like "says where it went" "$(ptdump crash wild.ptm)" 'on 0x1234, where there is no code$'
is "and where it came from" "$(ask '.stack[0].line' crash --instructions 0 wild.ptm)" \
	"$(line_of faults.c '	callback();')"
like "abort" "$(stack abort)" '^6: .*raise abort give_up main$'
is "a division by zero, inlined, in another thread" "$(stack thread)" "8: share worker"
like "--tid shows a thread that did not die" \
	"$(ptdump crash --tid "$(ask .pid crash thread.ptm)" thread.ptm | head -n 1)" ' last ran at '
is "a stack overflow has all its frames" \
	"$(ask '[.stack[] | select(.function == "descend")] | length' crash overflow.ptm)" \
	"$(ptdump insn overflow.ptm | grep -c '^[0-9a-f]*  descend ')"
check "of which the text shows both ends" [ "$(ptdump crash overflow.ptm | grep -c '^  #')" = 64 ]
like "without a crash, it shows the end" "$(ptdump crash covered.ptm)" '^  #0 +_exit'
fails "a thread that did not run" 1 'no instruction of that thread' ptdump crash --tid 1 crash.ptm
done_testing
