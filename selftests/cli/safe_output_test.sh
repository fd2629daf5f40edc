#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# Nothing is lost or leaked: who may read an output, what it may replace, and what it holds.
# timeout: 900
# shellcheck source=selftests/tap.sh
. "$(dirname "$0")/../tap.sh"
# shellcheck source=selftests/cli/perf.sh
. "$top/selftests/cli/perf.sh"

cd "$tmp" || exit
umask 022
cp "$workloads/covered" whole
strip -o stripped whole
cp "$workloads/known" private-name
cat >record <<-'EOF'
	ptdump record -q --no-compress --ring-size 1M -o two.ptm -- sh -c '
		./private-name; ./stripped & echo $! >exec.pid; wait
		(i=0; while [ $i -lt 9 ]; do i=$((i + 1)); done) & echo $! >fork.pid; wait' >/dev/null
EOF
in_machine "cd '$tmp' && sh record"
pid=$(cat exec.pid)
rm private-name stripped

# Permissions.
for name in x.html x.pftrace x.folded x.data x.pt; do
	ptdump export -o $name two.ptm 2>/dev/null
done
ptdump export --format raw -o streams/ two.ptm
echo old >old.txt
ptdump top -o old.txt two.ptm
ptdump cover -o x.info two.ptm 2>/dev/null
dd if=two.ptm status=none | ptdump stat -o piped.txt -
check "every output is there" ls x.html x.pftrace x.folded x.data x.data.code/*private-name x.pt \
	streams/cpu?.pt piped.txt
is "and for the owner alone" "$(find x.* streams old.txt piped.txt -perm /077)" ""
install -m 644 two.ptm public.ptm
ptdump export -o public.data public.ptm 2>/dev/null
is "those of a public recording follow the umask" \
	"$(stat -c %a public.data public.data.code public.data.code/*stripped | xargs)" "644 755 644"

# One process.
for format in perf perfetto folded; do
	ptdump export --format $format -o "all.$format" two.ptm 2>/dev/null
	ptdump export --format $format --pid "$pid" -o "one.$format" two.ptm 2>"$format.err"
done
is "others' names are in whole exports" \
	"$(grep -l private-name all.perf all.perfetto all.folded | wc -l)" 3
is "but not in those of one process" "$(grep -rl private-name one.*; find one.* -name '*private*')" ""
unlike "nor is its parent's program" "$(ptdump info one.perf)" '(da|ba)sh'
like "which is said" "$(cat perf.err)" "parent's program"
ptdump insn --ips one.perf >got
ptdump insn --ips --pid "$pid" two.ptm | tail -n "$(wc -l <got)" >wanted
same "its own flow is whole" got wanted
# The dynamic linker's entry point has a name only where its debug symbols are installed.
like "from the exec on" "$(ptdump insn one.perf | sed -n 2p)" 'mov rdi, rsp'
ptdump export --pid "$(cat fork.pid)" -o fork.data two.ptm 2>/dev/null
ptdump insn --ips fork.data >got
ptdump insn --ips --pid "$(cat fork.pid)" two.ptm >wanted
same "a child that never execs keeps the code that it inherited" got wanted
unlike "and nothing of its siblings" "$(ptdump info fork.data; ls fork.data.code)" 'private|stripped'
fails "packets that are mixed with others' are refused" 1 'mixed with' \
	ptdump export --pid "$pid" -o mixed.data x.data

# What an output may replace.
cp two.ptm other.ptm
ln -s other.ptm link
echo 'ffffffff81000000 T _text' >kallsyms
sums=$(cksum two.ptm other.ptm whole x.data x.pt kallsyms)
for target in two.ptm other.ptm link whole x.data x.pt; do
	fails "-o $target is refused" 2 'would replace' ptdump top -o $target two.ptm
done
fails "so is a file of names" 2 'would replace' ptdump top --guest-kallsyms kallsyms -o kallsyms two.ptm
fails "and the trace on standard input" 2 'would replace' sh -c 'ptdump export -o x.pt - <x.pt'
fails "and on standard output" 2 'would replace' sh -c 'ptdump top other.ptm >>other.ptm'
fails "a report in the recording's place" 2 'would replace the recording' \
	ptdump record --live stat --report new -o "$tmp/./new" -- true
fails "a ready file in a recording's place" 2 'would replace' ptdump record --ready-file link -- true
fails "a recording in its command's place" 2 'would replace' ptdump record -o whole -- ./whole
is "none has changed" "$(cksum two.ptm other.ptm whole x.data x.pt kallsyms)" "$sums"
check "an export replaces an earlier one" ptdump export -o x.data two.ptm
cp x.pt before.pt && ptdump export --pid "$pid" -o x.pt two.ptm 2>/dev/null
check "a raw trace is kept as .old" cmp x.pt.old before.pt

# Closed streams.
ptdump export -o open.html before.pt 2>open.err
like "this export has a warning" "$(cat open.err)" 'results lack'
for closed in '<&-' '>&-' '2>&-' '<&- >&-' '>&- 2>&-' '<&- >&- 2>&-'; do
	check "-o is whole with $closed" \
		sh -c "rm -f c.html; ptdump export -o c.html before.pt $closed && cmp c.html open.html"
done
fails "results for a closed stream are an error" 1 'cannot write' sh -c 'ptdump top two.ptm >&-'

# Options are used or refused.
unlike "the stripped program has no names" "$(ptdump top -n 0 --pid "$pid" two.ptm)" ' main '
like "--elf gives them" "$(ptdump top -n 0 --pid "$pid" --elf whole two.ptm)" ' main +stripped'
fails "another build is refused" 1 'not a build' ptdump top --elf "$workloads/faults" two.ptm
fails "a CPU for a recording" 2 'is for raw traces' ptdump top --cpu 6/85 two.ptm
fails "an engine for packets" 2 'not decoded' ptdump export --engine libipt -o y.pt two.ptm
fails "--csv without --live top" 2 'is for --live top' ptdump record --csv -- true
fails "a sysroot that is not there" 2 'directory' ptdump top --sysroot nowhere two.ptm
mv x.data.code gone
fails "without its code, perf.data has gaps" 3 'not found' ptdump stat --strict --pid "$pid" x.data
check "which --elf fills" ptdump stat --strict --pid "$pid" --elf whole x.data
done_testing
