#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# gdb on a recording stops where it does on the live program, with the same stacks.
# timeout: 900
# shellcheck disable=SC2016
. "$(dirname "$0")/../tap.sh"
need_program gdb
. "$top/selftests/cli/samples.sh"

# session FIRST COMMAND...: all that gdb prints. A failed command does not end it.
session() {
	for command; do
		set -- "$@" -ex "$command"
		shift
	done
	env -u DEBUGINFOD_URLS gdb -nx -batch -iex 'set debug-file-directory /none' \
		-ex 'set breakpoint pending on' "$@" 2>&1 </dev/null
}

# replay OPTIONS COMMAND...
replay() {
	replay_options=$1
	shift
	session "target remote | ptdump gdbserver $replay_options" "$@"
}

# The lines that it stops at, and the program's own frames, without values.
places() {
	sed -n 's/^#[0-9]* *\(0x[0-9a-f]* in \)\{0,1\}\([a-z_]*\) .* at .*\/debugged\.c:/\2:/p
		/^[0-9][0-9]*	.*[;{})]$/p'
}

line_of() {
	grep -n -F "$1" "$sources/debugged.c" | cut -d : -f 1
}

set -- step step step step bt 'tbreak leaf' continue bt next next finish finish bt next next \
	'tbreak compare' continue bt 'tbreak landed' continue bt finish next \
	'tbreak on_signal' continue bt 'tbreak after_signal' continue bt finish next step step step
session "file $workloads/debugged" 'handle SIGUSR1 nostop' 'tbreak work' run "$@" >"$tmp/live"
replay '-n 30000 debugged.ptm' 'tbreak work' 'echo start\n' reverse-continue "$@" | sed '1,/^start$/d' \
	>"$tmp/replayed"
if grep -q 'hit Temporary\|^Temporary breakpoint 1,' "$tmp/live"; then
	places <"$tmp/live" >"$tmp/wanted"
	places <"$tmp/replayed" >"$tmp/got"
	same "a deleted PIE: steps and stacks through recursion, libc, longjmp and a signal" \
		"$tmp/got" "$tmp/wanted"
	like "the comparison has stacks in it" "$(cat "$tmp/wanted")" "^take_signal:$(line_of 'raise(')\$"
else
	skip "steps and stacks equal the live program's" "gdb cannot run programs here"
fi
like "arguments are unavailable" "$(cat "$tmp/replayed")" '^#0 +leaf \(value=<unavailable>\)'
unlike "no returned value is made up" "$(cat "$tmp/replayed")" 'Value returned is'
like "gdb says that it has none" "$(cat "$tmp/replayed")" 'Cannot determine contents'
like "a signal has a frame" "$(cat "$tmp/replayed")" '^#1 .* in ptmod_signal '

said=$(replay '-n 5000 debugged.ptm' 'info registers' 'print total' 'info program' reverse-stepi bt \
	'echo back\n' reverse-next reverse-next reverse-next reverse-next reverse-step reverse-finish 'echo values\n' \
	'print total' 'set var total = 1' 'info threads' 'thread 2' 'break in_thread' \
	reverse-continue bt delete continue continue)
is "it starts on the fault, with its stack after a step back" \
	"$(echo "$said" | sed '/^back$/q' | places | grep : | xargs)" \
	"fail:$(line_of '*nowhere =') work:$(line_of '	fail();') main:$(line_of '	work();')"
like "gdb knows the signal" "$said" 'stopped with signal SIGSEGV'
is "only the instruction pointer is known" \
	"$(echo "$said" | grep -E '^[a-z0-9]{2,6}  +' | grep -v '<unavailable>' | cut -c 1-3)" rip
unlike "a variable has no value, not even its first" "$said" '^\$[0-9]+ = [0-9]'
like "it is unavailable" "$said" '^\$1 = <unavailable>'
is "reverse-next, reverse-step and reverse-finish" \
	"$(echo "$said" | sed '1,/^back$/d; /^values$/q' | places | cut -f 1 | uniq | tail -n 5 | xargs)" \
	"$(for text in '	*nowhere =' '	fail();' 'wait(N' 'fork()' '	work();'; do line_of "$text"; done |
		awk 'NR == 1 { $1-- } 1' | xargs)"
is "both threads are there" "$(echo "$said" | grep -Ec '^[* ] [0-9] +Thread .* "gone"')" 2
like "the other has its own history" "$said" '^#1 .* in worker '
like "nothing runs after the end" "$said" '^No more reverse-execution history'
like "the other process is told of" "$said" 'one of 2; choose another with --pid'

child=$(ask '[.threads[].pid] | max' info debugged.ptm)
like "--pid serves a child" "$(replay "--pid $child debugged.ptm" 'break in_child' reverse-continue bt)" \
	'^#1 .* in work '
like "callers from before the window are in the stack" \
	"$(replay '-n 3 debugged.ptm' reverse-stepi bt | places | grep : | xargs)" '^fail:.* work:.* main:'
like "a wild call has its caller" "$(replay '-n 10 wild.ptm' reverse-stepi bt)" '^#1 .* in call_back '
like "a separate debug file comes from the recording" \
	"$(replay '-n 10 crash.ptm' reverse-stepi bt)" \
	'^#1 .* in handle_request .* at .*requests\.c:'

like "code that was replaced is a gap, not the later code" \
	"$(replay '-n 30000 jit.ptm' 'break ptmod_gap' reverse-continue)" 'Breakpoint 1, .* in ptmod_gap '

# Of each return address, the part that ASLR leaves alone.
returns() {
	sed -n 's/^#[0-9]* *0x[0-9a-f]*\([0-9a-f]\{3\}\) in \([^ ]*\) .*/\1 \2/p'
}

session 'file bash' 'break return_builtin' 'break echo_builtin' \
	"run -c 'f() { return 3; }; f; echo hello'" bt continue bt | returns >"$tmp/wanted"
if [ -s "$tmp/wanted" ]; then
	replay '-n 60000 bash.ptm' 'break return_builtin' 'break echo_builtin' reverse-continue reverse-continue \
		bt continue bt | returns >"$tmp/got"
	same "stripped bash, before and after its longjmp" "$tmp/got" "$tmp/wanted"
fi

pasted=$(ptdump latency -n 1 find_user requests.ptm 2>/dev/null | sed -n 's/^in gdb: ptdump gdbserver //p')
like "latency names its call for gdb" \
	"$(replay "$pasted" 'break usleep' reverse-continue bt | grep '^#' | xargs)" \
	'#1 .* read_from_disk .* find_user .* handle_request .* main '
like "crash names its thread" "$(ptdump crash thread.ptm)" \
	"^in gdb: ptdump gdbserver --tid $(ask .tid crash thread.ptm) thread.ptm\$"

# The blocks that gdb would get.
history() {
	printf '$qXfer:btrace:read:all:0,fff#c2' | ptdump gdbserver "$@" 2>"$tmp/err"
}

cp million.ptm "$tmp/indexed.ptm"
ptdump index "$tmp/indexed.ptm" >/dev/null 2>&1
history -n 50 "$tmp/indexed.ptm" >"$tmp/got"
history -n 50 million.ptm >"$tmp/wanted"
same "an index changes nothing" "$tmp/got" "$tmp/wanted"
like "and that is a history" "$(cat "$tmp/got")" '<block begin='

cp debugged.ptm "$tmp/cut.ptm"
truncate -s -60 "$tmp/cut.ptm"
like "a recording that is cut off is served" "$(history "$tmp/cut.ptm")" '<block begin='
like "with a warning" "$(cat "$tmp/err")" 'is cut off'

is "a damaged frame is refused, and the next one answered" \
	"$(printf 'noise$g#00$qAttached#8f' | ptdump gdbserver wild.ptm 2>/dev/null | sed 's/%[^#]*#..//g')" \
	'-+$1#31'
like "no file of this machine is served" \
	"$(replay wild.ptm "remote get /etc/passwd $tmp/passwd")" 'No such file'
fails "an unknown thread" 1 "no instruction of a thread .* 'ptdump info'" \
	sh -c 'ptdump gdbserver --tid 99999 wild.ptm </dev/null'
fails "a trace on standard input" 2 'standard input is for gdb' sh -c 'ptdump gdbserver - <wild.ptm'
fails "a guest" 2 'serves a process of the host' ptdump gdbserver --guest wild.ptm
done_testing
