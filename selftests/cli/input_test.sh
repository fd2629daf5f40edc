#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# Values as people type them, and inputs that come through a pipe or shrink.
. "$(dirname "$0")/../tap.sh"

need_corpus
cd "$tmp" || exit
stored=$top/selftests/stored/v1.ptm
hello=$PTMOD_CORPUS/hardware/dynamorio-hello-asm

# alike NAME COMMAND SPELLING...: each, put for the % in the command, gives what the first does.
alike() {
	name=$1 command=$2
	shift 2
	# shellcheck disable=SC2034
	for spelling; do
		eval "ptdump ${command%%%*}\"\$spelling\"${command#*%}" 2>&1 | cksum
	done | uniq >sums
	eval "ptdump ${command%%%*}\"\$1\"${command#*%}" >first 2>&1 || fail "$name: $(cat first)"
	is "$name" "$(wc -l <sums)" 1
}

alike "times" "calls --time 0,% $stored" 60s 60S 1min 1MIN ' 1 min ' 60000MS 60sec 60.0
alike "choices" "top --by % $stored" ip IP
alike "addresses" "insn --image $hello/0x401000.bin@% $hello/trace.pt" 0x401000 401000 0X401000
like "which are hex" "$(cat first)" '401000'
alike "ranges" "stat --addr-filter % $hello/trace.pt" 0x401000-0x4010ff 401000-4010FF '401000 - 4010ff'
alike "CR3" "stat --cr3 % $stored" 0x1aa000 1aa000
check "an ending in capitals" ptdump export -o X.HTML "$stored"
like "gives the format" "$(head -c 100 X.HTML)" '^<!(DOCTYPE|doctype)'
like "thread 0 is the idle task, and not all" "$(ptdump stat --json --tid 0 "$stored" 2>&1)" \
	'"instructions": ?0'
fails "a size may have a fraction" 2 'a command' ptdump record --ring-size 1.5M --skid '64 KiB'
for wrong in 1x 1..5s '1 s s' -1s ''; do
	fails "'$wrong' is no time" 2 'a time such as' ptdump record --duration "$wrong" -- true
done

ptdump insn --image "$hello/0x401000.bin@401000" "$hello/trace.pt" >wanted 2>/dev/null
dd if="$hello/0x401000.bin" status=none |
	ptdump insn --image /dev/stdin@401000 "$hello/trace.pt" 2>/dev/null | sed s/stdin/0x401000.bin/ >got
same "code from a pipe" got wanted
check "kallsyms from a pipe" sh -c \
	"echo 'ffffffff81000000 T _text' | ptdump stat --guest-kallsyms /dev/stdin '$stored'"

set -- --image "$hello/0x401000.bin@401000" "$hello/trace.pt"
like "missing clock settings are named" "$(ptdump top "$@" 2>&1)" 'MTC and CYC.*--mtc-freq'
is "unless they are given" "$(ptdump top --mtc-freq 3 --nom-freq 37 --cpuid-0x15.eax 2 \
	--cpuid-0x15.ebx 308 "$@" 2>&1 | grep -e MTC -e ' 0t')" ""

# shrink FILE COMMAND...: cuts the file once the first line of the listing has come.
shrink() {
	file=$1
	shift
	{
		ptdump "$@"
		echo $? >status
	} | { read -r _ && truncate -s 0 "$file" && cat >/dev/null; }
	return "$(cat status)"
}

head -c 1000000 "$PTMOD_CORPUS/model/cc1/trace.pt" >whole.pt
set --
for code in "$PTMOD_CORPUS"/model/cc1/0x*.bin; do
	cat "$code" >"${code##*/}"
	set -- "$@" --image "${code##*/}@$(basename "$code" .bin)"
done
ptdump export "$@" -o cut.data whole.pt 2>/dev/null
cp whole.pt cut.pt && cp whole.pt packets.pt
fails "perf.data shrinks" 1 'cut.data shrank' shrink cut.data insn --ips -j1 cut.data
fails "a raw trace shrinks" 1 'cut.pt shrank' shrink cut.pt insn --ips -j1 "$@" cut.pt
fails "under the packet listing too" 1 'packets.pt shrank' shrink packets.pt packets.pt
largest=$(du -b 0x*.bin | sort -n | tail -n 1 | cut -f 2)
fails "code shrinks" 1 "$largest shrank" shrink "$largest" insn -j1 "$@" whole.pt
done_testing
