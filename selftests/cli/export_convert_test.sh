#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# Recordings as perf.data, which perf must decode alike, and as raw streams.
# timeout: 900
# shellcheck source=selftests/tap.sh
. "$(dirname "$0")/../tap.sh"
# shellcheck source=selftests/cli/perf.sh
. "$top/selftests/cli/perf.sh"

subject=$workloads/subject
static=$workloads/interpreter
cp "$subject" "$tmp/doomed"
cat >"$tmp/record" <<-EOF
	set -e
	cd $tmp
	record() { name=\$1; shift; ptdump record --no-compress -o \$name.ptm "\$@"; }
	record threads --ring-size 1M -- $subject threads 100
	record pipeline --ring-size 1M -- sh -c '$subject plugin 3 $workloads/libsubject.so | $workloads/subject32'
	record signals --ring-size 1M --cyc -- ./doomed signals 3
	# At the default period, 3 ms in the kernel fill so small a ring with MTC packets.
	echo | record flight --flight=16K --mtc-period 6 -- $static
	[ "${PTMOD_SUITE-}" != full ] || record kernel --ring-size 2M --kernel -- $static </dev/null
	echo | record static --ring-size 1M -- $static
EOF
in_machine "sh $tmp/record"
rm doomed

# exported NAME THREADS [PERF OPTION...]
exported() {
	name=$1 threads=$2
	shift 2
	ptdump export --format perf -o "$name.data" "$name.ptm" 2>export.messages
	perf_script "$name.data" "$@"
	cat perf.messages >>perf.errors
	equals_perf "$name: perf decodes the export as ptdump the recording" "$name.ptm" "$threads"
	equals_perf "$name: and so does ptdump" "$name.data" "$threads"
}
exported threads 4
exported pipeline 3
exported signals 1
like "code that is gone lies beside the file" "$(cat export.messages; ls signals.data.code)" doomed
exported flight 1
if [ "${PTMOD_SUITE-}" = full ]; then
	set -- --kallsyms kernel.data.code/kallsyms
	exported kernel 1 "$@"
	like "perf has the kernel's names" \
		"$(perf script -i kernel.data "$@" --itrace=c -F ip,sym)" do_syscall_64
fi
like "perf has the names of functions and threads" \
	"$(perf script -i threads.data --itrace=c -F comm,ip,sym)" '^ *subject +[0-9a-f]+ churn$'
like "the header has the number of CPUs" "$(perf report -i threads.data --header-only)" 'nrcpus avail : 2'
check "perf report takes it" perf report -i threads.data --stdio

thread=$(ptdump info threads.ptm | awk '$4 == "subject" || $5 == "subject" { last = $2 } END { print last }')
ptdump export --format perf --tid "$thread" threads.ptm 2>/dev/null | cat >one.data
perf_script one.data
is "--tid keeps one thread, and the output may be a pipe" "$(ls perf)" "$thread"
check "with all of its instructions" thread_equals threads.ptm "$thread"

ptdump export -o again.data threads.data 2>/dev/null
perf_script again.data
equals_perf "perf.data can be exported again" threads.ptm 4

ptdump insn --ips static.ptm >wanted
ptdump export --format raw -o static.pt static.ptm
ptdump insn --ips --elf "$static" static.pt >got
same "a raw export decodes again" got wanted
ptdump export --format raw static.ptm | ptdump_libipt insn --ips --elf "$static" - >got
same "through a pipe, and with libipt" got wanted

ptdump export --format raw -o streams/ threads.ptm
for cpu in 0 1; do
	ptdump --stream $cpu --no-offset --no-pad threads.ptm | grep -v '^\[' >wanted
	ptdump --no-offset --no-pad streams/cpu$cpu.pt >got
	same "a folder gets the packets of CPU $cpu" got wanted
done

fails "no trace that matches" 1 'no trace that matches' \
	ptdump export --format raw --tid 1 -o none.pt threads.ptm
fails "a full disk" 1 'free some space' ptdump export --format perf -o /dev/full threads.ptm
fails "options for calls" 2 'not calls' ptdump export --format raw --depth 1 threads.ptm
done_testing
