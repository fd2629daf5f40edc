#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# Registers last through all that takes a thread away: on an unkind CPU, with a ring so small that
# the thread must wait, and with the kernel in the trace.
. "$(dirname "$0")/../tap.sh"
. "$top/selftests/data/data.sh"
need_model

check "the programs are recorded" in_machine --unkind 5 --log log <<'END' || done_testing
ptlog start --memory
record user --lossless --ring-size 256K -- sh -c '"$data/refs-gcc"; "$data/refs-clang"'
record kernel --lossless --kernel -- "$data/wanderer"
ptlog stop
END

for kind in gcc clang; do
	check "$kind: the references equal the machine's log" equals_log user.ptm log refs-$kind
	is "$kind: only the gather is unknown" "$(unknown_in user.ptm refs-$kind)" gather
done
check "with the kernel, too" equals_log kernel.ptm log wanderer wanderer
unlike "and the loop loses none" "$(unknown_in kernel.ptm wanderer)" '^wander$'

done_testing
