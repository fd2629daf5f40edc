#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# A recording made in the machine decodes out here, after its program is gone.
# timeout: 900
. "$(dirname "$0")/../tap.sh"
. "$top/selftests/cli/record.sh"
need_model

cp "$subject" "$tmp/doomed"
cp "$workloads/libsubject.so" "$tmp/doomed.so"
check "it is recorded in the machine" "$top/selftests/machine/ptmod-vm" --share "$tmp" -c "
	ptlog start --comm doomed &&
	ptdump record -o $trace -- $tmp/doomed plugin 3 $tmp/doomed.so &&
	ptlog stop && ptlog ips >$tmp/log"
rm "$tmp/doomed"
cp "$workloads/subject32" "$tmp/doomed.so"

for engine in fast libipt; do
	"ptdump_$engine" insn --ips "$trace" >"$tmp/got"
	same "the $engine engine gives the model's log" "$tmp/got" "$tmp/log"
done
is "names survive too" "$(calls_of 'main plugin_work')" "1 6"

head -c $(($(wc -c <"$trace") / 2)) "$trace" >"$tmp/half"
fails "half of the file opens, with a warning" 0 'cut off' ptdump stat "$tmp/half"
done_testing
