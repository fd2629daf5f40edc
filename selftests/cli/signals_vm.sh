#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# A fault is blamed only if the thread never got past it. Triggers on signals, and their arguments.
# vm:
# vm-full: --profile broadwell --unkind 2
. "$(dirname "$0")/../tap.sh"
. "$top/selftests/cli/record.sh"

caught=$workloads/caught
# shellcheck disable=SC3045 # dash has it
ulimit -c 0

# The fatal signal, where the report ends, and what the fault was.
verdict() {
	ptdump crash --json "$trace" | tr -d '"{ ' | tr , '\n' | sed '/^stack:/,$d' |
		sed -n -E 's/^(signal|function|caught|fault_access|fault_address)://p' | paste -s -d ' '
}

blames() {
	record -q -- "$caught" "$1"
	is "$1: $2" "$(verdict)" "$3"
}

at_store='store true write 0x12340038'
blames kill "the handler sends the signal again" "11 $at_store"
like "the text has the address" "$(ptdump crash "$trace")" \
	'^It tried to write address 0x12340038: nothing is mapped there'
is "and nothing of the handler" "$(ptdump crash "$trace" | grep -c on_fault)" 0
like "--end shows the handler" "$(ptdump crash --end "$trace")" '^  #1 +on_fault'
blames raise "it comes once the handler has returned" "11 $at_store"
blames return "the instruction faults again" "11 $at_store"
blames thread "another thread takes it" "11 $at_store"
blames abort "the handler aborts" "6 $at_store"
blames exit "the handler exits" "0 $at_store"
blames noncanonical "the CPU gives no address" "11 store true null null"
for how in longjmp mend; do
	record -q -- "$caught" $how
	like "$how: a fault that it got past is not blamed" "$(ptdump crash "$trace")" '^  #. +give_up'
done

logged caught record --trigger signal:usr1,Segv -- "$caught" exit
check "a signal's delivery is a trigger" said 'snapshot 1: signal SIGSEGV$'
is "its snapshot ends before the handler" "$(calls_of 'store on_fault') $(verdict)" "1 0 0 $at_store"
record --trigger signal:15 -- sh -c 'kill $$'
check "so is one that kills with no core" said 'snapshot 1: signal SIGTERM$'
fails "a signal that there is not" 2 "no signal 'SEGW'" ptdump record --trigger signal:SEGW -- true

record --trigger enter:kill -- sh -c 'echo $$; kill -WINCH $$'
is "a trigger on a function has its arguments" \
	"$(ptdump info --json "$trace" | tr -d ' \n' | grep -o '"rdi":"[^"]*","rsi":"[^"]*"')" \
	"$(printf '"rdi":"%#x","rsi":"0x1c"' "$(cat "$tmp/out")")"
done_testing
