#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# A slice answers as its recording does with the same options, and holds nothing of other processes.
# timeout: 900
. "$(dirname "$0")/../tap.sh"
. "$top/selftests/cli/samples.sh"
. "$top/selftests/cli/slices.sh"

# task FILE NAME FIELD: of the last thread of that name.
task() {
	ask "[.threads[] | select(.name == \"$2\")][-1].$3" info "$1"
}

# All that the slice holds, unpacked.
content() {
	mkdir -p "$tmp/plain" && cd "$tmp/plain" &&
		"$build/selftests/fuzz/seeds_tool" unseal "$slice" && cat slice.ptm
}

slice_alike "a time" requests.ptm "$(window requests.ptm read_from_disk 40)"
like "it has the callers from before it" "$(ptdump calls "$slice")" 'main\(\) \{  \[earlier\]'
like "and the system calls" "$(ptdump calls "$slice")" 'clock_nanosleep\(0'
check "and less trace" test "$(ask .trace_bytes info "$slice")" -lt \
	$(($(ask .trace_bytes info requests.ptm) / 2))
like "info says what it is" "$(ptdump info "$slice")" '^slice +from [0-9.]+ to [0-9.]+$'
mv "$slice" "$tmp/first.ptm"
slice_alike "a slice of a slice" "$tmp/first.ptm" "$(window requests.ptm read_from_disk 9)"
answers requests.ptm "$(window requests.ptm read_from_disk 9)" >"$tmp/slice.wanted"
same "is one of the original" "$tmp/slice.got" "$tmp/slice.wanted"
slice_alike "the end of a crash" debugged.ptm --last 1ms
slice_alike "a snapshot" flight.ptm --snapshot 1

commands='calls stat'
for function in swapcontext longjmp sigaction; do
	slice_alike "stacks from before a time, around $function" stacks.ptm "$(window stacks.ptm $function 300)"
done
slice_alike "with the kernel" kernel.ptm "$(window kernel.ptm sigaction 3000)"
slice_alike "code that was made at run time" jit.ptm "$(window jit.ptm mmap 2000)"
commands='insn calls'
slice_alike "threads, with CYC packets" threads.ptm "$(window threads.ptm churn 200)"
others=hidden
slice_alike "one thread's end" threads.ptm --tid "$(task threads.ptm subject tid)" --last 100us

commands='calls top crash stat'
slice_alike "a forked child" debugged.ptm --pid "$(task debugged.ptm gone pid)"
is "lists no other" "$(ask '.threads | length' info "$slice")" 1
for file in pipeline.ptm system.ptm; do
	slice_alike "$file: a process" "$file" --pid "$(task "$file" large pid)"
	is "it alone is listed" "$(ask '[.threads[].name] | unique[]' info "$slice")" large
	(content) >"$tmp/content"
	is "its own strings are there" "$(grep -a -c -m 1 covered.c "$tmp/content")" 1
	is "no other's, and none of its parent's data" \
		"$(grep -a -o -E 'subject|a-secret|/bin/cat|Syntax error' "$tmp/content" | sort -u)" ""
	check "nor the constants of a library that only began and ended" \
		test "$(grep -a -c -x '[0-9]\{6\}' "$tmp/content")" -lt 100000
	slice_alike "$file: a thread" "$file" --tid "$(task "$file" subject tid)"
	# The loader runs in whichever thread first calls a function that is bound lazily.
	idle='ld-linux|large'
	! ptdump top --by object -n 0 "$slice" | grep -q ld-linux || idle=large
	unlike "a library that did not run is gone" "$(ptdump info "$slice")" "$idle"
done

commands=stat
cp million.ptm "$tmp/damaged.ptm"
truncate -s -60 "$tmp/damaged.ptm"
ptdump export -o "$tmp/cut.ptm" "$tmp/damaged.ptm" 2>/dev/null
is "what a recording has lost stays a gap" "$(ask .gaps stat "$tmp/cut.ptm" 2>/dev/null)" \
	"$(ask .gaps stat "$tmp/damaged.ptm" 2>/dev/null)"

rm -f "$slice"
(umask 0 && ptdump export -o "$slice" wild.ptm)
is "it is as private as the recording" "$(stat -c %a "$slice")" 600
fails "it does not replace its input" 2 'would replace' ptdump export -o "$slice" "$slice"
fails "nor another recording" 2 'would replace a recording' ptdump export -o "$slice" thread.ptm
is "it goes through a pipe" "$(ptdump export --format ptm wild.ptm | ask .instructions stat -)" \
	"$(ask .instructions stat wild.ptm)"
fails "an unknown process" 1 'no such process' ptdump export -o "$tmp/none.ptm" --pid 99999 wild.ptm
fails "a time in which nothing ran" 1 'nothing that ran' \
	ptdump export -o "$tmp/none.ptm" --time 1000, wild.ptm
check "neither leaves a file" test ! -e "$tmp/none.ptm"
fails "a full disk" 1 'No space left' ptdump export --format ptm -o /dev/full wild.ptm
ptdump export -o "$tmp/wild.pt" wild.ptm
fails "raw trace" 1 'no recording' ptdump export -o "$tmp/none.ptm" "$tmp/wild.pt"
done_testing
