#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# Real and emulated PTWRITE under load, and all the ways in which messages are shown.
# timeout: 900
. "$(dirname "$0")/../tap.sh"
. "$top/selftests/data/data.sh"
. "$top/selftests/data/log_flow.sh"
need_model

check_flow emulated 250 --profile skylake
check_flow real 250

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
ptdump_libipt log --bare marks.ptm | sed 's/at 0x[0-9a-f]*/at ADDRESS/' >got
same "the same from libipt" got wanted

line=$(grep -n 'PTLOG_BEGIN("outer")' "$top/selftests/data/logger.c" | cut -d: -f1)
like "time, thread and place" "$(ptdump log marks.ptm)" \
	"^ *[0-9]+\.[0-9]{9} +$(threads_of marks.ptm logger-static)  selftests/data/logger.c:$line  begin outer$"
is "the stack at a message" \
	"$(ptdump log --stack --json marks.ptm | jq -r 'select(.type == "counter") | [.stack[:3][].function] | join(" ")')" \
	"inner say_marks main"
like "and as text" "$(ptdump log --stack --bare marks.ptm | grep -A1 '^depth')" 'in inner$'
is "a counter in JSON" "$(ptdump log --json marks.ptm | jq -r 'select(.type == "counter") | "\(.text) \(.value)"')" \
	"depth, 100% -3"
ptdump log -j1 overflow.ptm >wanted 2>&1 || bail_out "log failed"
ptdump log -j3 overflow.ptm >got 2>&1
same "the number of workers changes nothing" got wanted
pid=$(ptdump log --json bare-threads.ptm | jq -s 'map(.pid | values)[0]')
run ptdump log --pid "$pid" bare-threads.ptm
is "messages without instructions still match a filter" \
	"$status $(grep -c logger.c: "$tmp/out") $(grep -c 'nothing that ran' "$tmp/err")" "0 2000 0"

# timeline TRACE: the export's events beside the calls, as protoc reads them.
timeline() {
	ptdump export --format perfetto "$1" 2>/dev/null | protoc --decode_raw | awk '
		function text() { sub(/^[^"]*"/, ""); sub(/"$/, ""); return $0 }
		/^  [0-9]+ {$/ { part = $1 }
		/^1 {$/ { part = type = 0; value = "" }
		part == 60 && /^    1: / { track = $2 }
		part == 60 && /^    2: / { tracks[track] = text() }
		part == 12 && /^      1: / { id = $2 }
		part == 12 && /^      2: / { names[id] = text() }
		part == 11 && /^    9: / { type = $2 }
		part == 11 && /^    11: / { track = $2 }
		part == 11 && /^    10: / { value = names[$2] }
		part == 11 && /^    23: / { value = text() }
		part == 11 && /^    44: / { value = tracks[track] " " $2 }
		/^}$/ && type && track in tracks { print type, value }'
}

# The types are begin, end, instant and counter; the last number is -3.0.
timeline marks.ptm | sed 's/ $//' | grep -v 'string at\|control' >got
cat >wanted <<'END'
1 outer
1 inner 3
4 depth, 100% 0xc008000000000000
2
2
3 ptwrite 0x8123456789abcdef
3 ptwrite 0x1234
END
same "spans, counters and messages are in the Perfetto export" got wanted
is "all of them, with --log-only too" "$(timeline bare-threads.ptm | grep -c '^3')" 2000
is "and in the page" "$(ptdump export --format html marks.ptm | sed -n 's/.*<script id="data"[^>]*>\([^<]*\).*/\1/p' |
	base64 -d | grep -ao 'outer\|inner 3\|depth, 100%\|ptwrite 0x1234' | xargs)" "outer inner 3 depth, 100% ptwrite 0x1234"

done_testing
