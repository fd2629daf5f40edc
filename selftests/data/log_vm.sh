#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# Messages equal the C library's text: with real PTWRITE on the first CPU, emulated on the second.
# vm: --profile recent
# vm:
# vm-full: --profile recent --unkind 7
# vm-full: --unkind 7
# shellcheck source=selftests/tap.sh
. "$(dirname "$0")/../tap.sh"

data=$build/selftests/data
logger=$data/logger-gcc
cd "$tmp" || exit

record() {
	ptdump record "$@" >output 2>recorded || diag_file recorded
}

for build_kind in gcc stripped clang c++ fixed; do
	record -- "$data/logger-$build_kind" kinds 1
	EXPECT=1 "$data/logger-$build_kind" kinds 1 >wanted
	ptdump log --bare >got
	same "every kind of argument, built as $build_kind" got wanted
done
real=$(ptdump log --json | grep -c '"emulated": *false')
[ -z "${PTMOD_VM-}" ] ||
	is "PTWRITE is real just where the CPU has it" "$((real > 0))" "$(echo "$PTMOD_VM" | grep -c recent)"

record -- "$logger" marks 3
ptdump log --bare | sed 's/at 0x[0-9a-f]*/at ADDRESS/' >got
cat >wanted <<'END'
begin outer
begin inner 3
depth, 100% = -3
end
end
writable <string at ADDRESS>
control \x1b[2J\x0a end
like a header <string at ADDRESS>1
ptwrite 0x8123456789abcdef
END
[ "$real" = 0 ] || echo "ptwrite 0x1234" >>wanted
same "spans, counters, odd strings and others' values" got wanted
line=$(grep -n 'PTLOG_BEGIN("outer")' "$top/selftests/data/logger.c" | cut -d: -f1)
like "time, thread and place" "$(ptdump log)" \
	"^ *[0-9]+\.[0-9]{9} +[0-9]+  selftests/data/logger.c:$line  begin outer$"
is "the stack at a message" \
	"$(ptdump log --stack --bare | grep -A3 '^depth' | sed -n 's/^\t*in \([a-z_]*\).*/\1/p' | xargs)" \
	"inner say_marks main"
like "a counter in JSON" "$(ptdump log --json)" '"type": ?"counter".*"value": ?-3'

# Each thread's messages start with its number; a stable sort keeps their order.
threads_agree() {
	ptdump log --strict >got || return
	test "$(awk '{ print $2, $4 }' got | sort -u | wc -l)" = 8 || return
	sed 's/^.*logger.c:[0-9]*  //' got | sort -s -k1,1 | cmp - wanted
}

EXPECT=1 "$logger" threads 12500 >wanted
is "the threads have 100,000 messages" "$(wc -l <wanted)" 100000
record --lossless -- "$logger" threads 12500
check "eight threads' messages arrive whole and in order" threads_agree

signals_agree() {
	ptdump log --strict --bare | awk -v wanted="$(cat output)" '
		$0 == "main " main + 0 " " main + 1 " " main + 2 { main++; next }
		$0 == "alarm " alarms + 0 " 14" { alarms++; next }
		{ print "unexpected:", $0; exit 1 }
		END { exit main " " alarms != wanted }'
}

record --lossless -- "$logger" signals 60
check "signal handlers log in the middle of messages" signals_agree

if [ "$real" = 0 ]; then
	EXPECT=1 "$logger" kinds 1 >wanted
	record --log-only -- "$logger" kinds 1
	like "--log-only says that it keeps the branches" "$(cat recorded)" 'without PTWRITE'
	ptdump log --bare >got
	same "and loses no message" got wanted
else
	record --log-only --lossless -- "$logger" signals 60
	check "and so they do without branch tracing" signals_agree
	EXPECT=1 "$logger" threads 1000 >wanted
	record --log-only --lossless -- "$logger" threads 1000
	check "as do threads" threads_agree
	EXPECT=1 "$logger" kinds 1 >wanted
	record --log-only -- "$logger" kinds 1
	ptdump log --bare >got
	same "and every kind of argument" got wanted
fi

if on_model; then
	at_exit 'rmmod log_test'
	insmod "$data/module/log_test.ko"
	record --kernel -- sh -c 'echo -42 >/sys/module/log_test/parameters/say'
	is "a kernel module logs" "$(ptdump log --bare)" \
		"$(printf 'the kernel got -42 from sysfs\nand says no more')"
fi

done_testing
