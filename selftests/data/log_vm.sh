#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# Messages equal the C library's text: with real PTWRITE on the first CPU, emulated on the second.
# vm: --profile recent
# vm-full: --unkind 7
# shellcheck source=selftests/tap.sh
. "$(dirname "$0")/../tap.sh"

data=$build/selftests/data
logger=$data/logger-static
cd "$tmp" || exit

record() {
	ptdump record "$@" >output 2>recorded || diag_file recorded
}

every_build="for kind in gcc stripped clang c++ fixed emulate; do '$data'/logger-\$kind kinds 1; done"
EXPECT=1 sh -c "$every_build" >wanted
record -- sh -c "$every_build"
ptdump log --json >messages
jq -r .text messages >got
same "every kind of argument: gcc, clang, C++, not PIE, stripped with LTO and --gc-sections" got wanted
like "PTLOG_EMULATE emulates on any CPU" "$(tail -n 1 messages)" '"emulated": ?true'
real=$(grep -c '"emulated": *false' messages)
[ -z "${PTMOD_VM-}" ] ||
	is "PTWRITE is real just where the CPU has it" "$((real > 0))" "$(echo "$PTMOD_VM" | grep -c recent)"

EXPECT=1 "$logger" kinds 1 >wanted
record --log-only -- "$logger" kinds 1
ptdump log --bare >got
same "--log-only loses no message" got wanted
if [ "$real" = 0 ]; then
	like "and says that it keeps the branches" "$(cat recorded)" 'without PTWRITE'
else
	like "and has no branches" "$(ptdump stat --json)" '"instructions": ?0,'
fi

record --live log --report listed -- "$logger" kinds 1
sed 's/^.*logger.c:[0-9]*  //' listed >got
same "record --live log" got wanted

if on_model && [ "$real" != 0 ]; then
	. "$top/selftests/data/log_cost.sh"
	like "a message with two integers costs at most 10 instructions" "$(cost_of ptlog)" '^([3-9]|10)$'
fi

if on_model && [ "${PTMOD_SUITE-}" = full ]; then
	at_exit 'rmmod log_test'
	insmod "$data/module/log_test.ko"
	record --kernel -- sh -c 'echo -42 >/sys/module/log_test/parameters/say'
	is "a kernel module logs" "$(ptdump log --bare)" \
		"$(printf 'the kernel got -42 from sysfs\nand says no more')"
fi

done_testing
