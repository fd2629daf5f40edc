#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# Real and emulated PTWRITE under load, and all the ways in which messages are shown.
. "$(dirname "$0")/../tap.sh"
. "$top/selftests/data/data.sh"
. "$top/selftests/data/log_flow.sh"
need_model

check_flow emulated --profile skylake
check_flow real

ptdump log --bare marks.ptm | sed 's/at 0x[0-9a-f]*/at ADDRESS/' >got
cat >wanted <<'END'
begin outer
begin inner 3
depth, 100% = -3
end
end
writable <string at ADDRESS>
control \x1b[2J\x0a end
like a header <string at ADDRESS>1
hostile %n <string at ADDRESS> <?> <?> %m %
ptwrite 0x8123456789abcdef
ptwrite 0x1234
END
same "spans, counters, odd strings, a hostile format and others' values" got wanted
ptdump log --bare --engine libipt marks.ptm | sed 's/at 0x[0-9a-f]*/at ADDRESS/' >got
same "the same from libipt" got wanted

line=$(grep -n 'PTLOG_BEGIN("outer")' "$top/selftests/data/logger.c" | cut -d: -f1)
like "time, thread and place" "$(ptdump log marks.ptm)" \
	"^ *[0-9]+\.[0-9]{9} +$(threads_of marks.ptm logger-gcc)  selftests/data/logger.c:$line  begin outer$"
is "the stack at a message" \
	"$(ptdump log --stack --json marks.ptm | jq -r 'select(.type == "counter") | [.stack[:3][].function] | join(" ")')" \
	"inner say_marks main"
like "and as text" "$(ptdump log --stack --bare marks.ptm | grep -A1 '^depth')" 'in inner$'
is "a counter in JSON" "$(ptdump log --json marks.ptm | jq -r 'select(.type == "counter") | "\(.text) \(.value)"')" \
	"depth, 100% -3"
is "the number of workers changes nothing" "$(ptdump log -j1 overflow.ptm 2>&1 | cksum)" \
	"$(ptdump log -j3 overflow.ptm 2>&1 | cksum)"

cp marks.ptm overflow.ptm threads.ptm /tmp/data/w

done_testing
