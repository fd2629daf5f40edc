#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# perf records in the machine, and ptdump decodes each form of its file as perf script does.
# shellcheck source=selftests/tap.sh
. "$(dirname "$0")/../tap.sh"
# shellcheck source=selftests/cli/perf.sh
. "$top/selftests/cli/perf.sh"

record_with_perf cpu thread pipeline snapshot pipe compressed kcore
form_equals_perf cpu 4
form_equals_perf thread 1
form_equals_perf pipeline 3
form_equals_perf pipe 4
form_equals_perf compressed 4
form_equals_perf kcore 1

# shows TEXT ARGUMENT...: ptdump finds no gap (but between snapshots), and prints that.
shows() {
	text=$1
	shift
	ptdump "$@" ${strict:+"$strict"} >answer && grep -aq -- "$text" answer && return
	echo "ptdump $* fails, or lacks $text"
	exit 1
}

# answers FORM FUNCTION
answers() {
	file=$1.data
	shows psbend packets "$file"
	shows instructions stat "$file"
	shows "$2" insn "$file"
	shows "$2" calls "$file"
	shows "$2" top "$file"
	shows "$2" latency "$2" "$file"
	shows '[0-9a-f]\{16\}' crash "$file"
	shows "$2" export --format folded "$file"
	shows "$2" export --format perfetto "$file"
	shows '<script' export --format html "$file"
	shows ' [RW]$' mem "$file"
	[ "$1" = kcore ] || shows "FNDA:[1-9][0-9]*,$2" cover "$file"
	ptdump info "$file" | grep intel_pt && ptdump log "$file"
}
for form in cpu thread snapshot pipe compressed; do
	strict=--strict
	[ $form != snapshot ] || strict=
	check "$form: every command reads it" answers $form churn
done
check "kcore: every command reads it, with the kernel's names" answers kcore do_syscall_64

# shellcheck disable=SC2002 # It must be a pipe.
cat pipe.data | ptdump insn --ips - >got
ptdump insn --ips pipe.data >wanted
same "a pipe on standard input" got wanted
for how in 'ptdump_libipt insn' 'ptdump insn -j1'; do
	$how --ips pipe.data >got
	same "the same from $how" got wanted
done

like "files that cannot be checked are told" "$(ptdump stat compressed.data 2>&1)" \
	'lacks the build IDs'
fails "the kernel's trace without its code" 3 'perf record --kcore' \
	ptdump stat --strict kcore.data/data
id=$(perf buildid-list -i kcore.data | awk '/kernel.kallsyms/ { print $1 }')
mkdir -p ".debug/[kernel.kcore]/$id/other"
cp -R kcore.data/kcore_dir ".debug/[kernel.kcore]/$id/same"
sed -i '/ _text$/s/^f/e/' ".debug/[kernel.kcore]/$id/same/kallsyms"
fails "a cached kernel of another boot is not used" 3 'perf record --kcore' \
	ptdump stat --strict kcore.data/data
cp kcore.data/kcore_dir/kallsyms ".debug/[kernel.kcore]/$id/same"
equals_perf "that of the same boot is" kcore.data/data 1

# From here on, the program that ran as $tmp/program is no longer there.
ptdump insn --ips thread.data >wanted
mkdir -p "root$tmp" flat wrong
mv program "root$tmp"
cp "root$tmp/program" flat
fails "a missing program" 3 'program \(build ID [0-9a-f]{40}\) was not found.*--sysroot' \
	ptdump insn --strict thread.data
objcopy --remove-section .note.gnu.build-id flat/program program
fails "one without a build ID is not taken for it" 3 'program has build ID none' \
	ptdump insn --strict thread.data
cp "$workloads/requests" program
cp program wrong
for options in -j1 '--sysroot wrong'; do
	# shellcheck disable=SC2086 # Words.
	fails "nor is another build: $options" 3 'program has build ID [0-9a-f]{40}, but' \
		ptdump insn --strict $options thread.data
	unlike "and none of its code is shown" "$(cat "$tmp/out")" '^[0-9a-f]{16} +main\+'
done
for root in root flat; do
	ptdump insn --ips --sysroot $root thread.data >got
	same "the right one under --sysroot $root" got wanted
done
like "whose code is shown" "$(ptdump insn --sysroot flat thread.data)" '^[0-9a-f]{16} +main\+'
perf buildid-cache --add flat/program
rm -r flat
ptdump insn --ips thread.data >got
same "the right one in perf's cache" got wanted
mv .debug flat
ptdump insn --ips --sysroot flat thread.data >got
same "and in a cache that was copied from elsewhere" got wanted

done_testing
