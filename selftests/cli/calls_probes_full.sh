#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# Probes and the kernel's thunks leave a function's calls as they are without them.
# timeout: 900
. "$(dirname "$0")/../tap.sh"

cd "$tmp" || exit
echo 'int getppid(void); void ask(void) { getppid(); } int main(void) { ask(); ask(); }' >ask.c
cc -o ask ask.c || bail_out "no compiler"
call=$(objdump -d --disassemble=main ask | awk '/call/ { print "0x" $1; exit }' | tr -d :)
cat >record <<'END'
sample() {
	ptdump record -q --no-compress -o /tmp/t.ptm $2 -- ./ask && cp /tmp/t.ptm $1.ptm
}
sample plain --kernel
site=$(ptdump insn /tmp/t.ptm | awk '$2 ~ /sys_getppid\+/ && $3 == "call" && /pid_nr/ { print $2; exit }')
events=/sys/kernel/tracing
printf '%s\n' "p:a $site" "p:b __task_pid_nr_ns+5" "r:c __x64_sys_getppid" >$events/kprobe_events
echo 0 >/proc/sys/debug/kprobes-optimization
echo 1 >$events/events/kprobes/enable
sample probed --kernel
echo "p:u $PWD/ask:$1" >$events/uprobe_events
echo 1 >$events/events/uprobes/enable
sample user
END
"$top/selftests/machine/ptmod-vm" --profile cascadelake -c "sh -e record $call" >log 2>&1 ||
	{ diag_file log; bail_out "no recordings"; }

# callees FUNCTION FILE: what it calls itself, with any marks.
callees() {
	ptdump calls --json -f "$1" -d 2 "$2" | jq -r 'select(.type == "return" and .depth == 1 and .kind == "call") |
		.function + (if .inferred or .unwound or .suspended or .unfinished then "?" else "" end)' | xargs
}

like "getppid has callees" "$(callees __x64_sys_getppid plain.ptm)" __task_pid_nr_ns
is "kprobes on a call, on another instruction and on the return leave them" \
	"$(callees __x64_sys_getppid probed.ptm | tr ' ' '\n' | grep -v '^ftrace\|^0x' | xargs)" \
	"$(callees __x64_sys_getppid plain.ptm)"
like "though they were hit" "$(ptdump calls -f __x64_sys_getppid probed.ptm)" 'kprobe_int3_handler'
is "a uprobe on a call" "$(callees main user.ptm)" "ask ask"
like "thunks ran" "$(ptdump calls --stubs plain.ptm | grep -m 1 _return_thunk)" _return_thunk
is "but neither they nor labels are functions" "$(ptdump calls --json plain.ptm |
	grep -o '"function": "[^"]*\(_return_thunk\|indirect_[a-z_]*thunk\|_after_hwframe\|_safe_stack\|0xffff\)[^"]*' | sort | uniq -c)" ""
done_testing
