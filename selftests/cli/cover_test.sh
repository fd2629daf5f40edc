#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# cover against gcov, genhtml and the listing of instructions.
# timeout: 900
. "$(dirname "$0")/../tap.sh"
. "$top/selftests/cli/samples.sh"

(
	cd "$tmp" && gcc -O0 --coverage "$sources/covered.c" -o covered && ./covered >/dev/null &&
		gcov -b -c -j -t covered.gcda >gcov.json
) || bail_out "gcov failed"

# lcov KEY: the values of such lines.
lcov() {
	sed -n "s/^$1://p" "$tmp/run.info"
}

from_gcov() {
	jq -r ".files[] | select(.file | endswith(\"covered.c\")) | $1" "$tmp/gcov.json"
}

check "it writes a file" ptdump cover --object covered -o "$tmp/run.info" covered.ptm
is "for the program's source" "$(readlink -f "$(lcov SF)")" "$(readlink -f "$sources/covered.c")"

# gcov counts a function on the line of its name; its code is on the lines of the outer braces.
statements() {
	awk -F , 'NR == FNR { text[FNR] = $0; next } text[$1] ~ /^\t/ && text[$1] !~ /^\t*(case|default)/' \
		"$sources/covered.c" -
}
from_gcov '.lines[] | "\(.line_number),\(.count)"' | statements >"$tmp/wanted"
lcov DA | statements >"$tmp/got"
same "each statement ran as often as gcov says" "$tmp/got" "$tmp/wanted"
check "and some never did" grep -q ',0$' "$tmp/got"
is "each function too" "$(lcov FNDA | sort)" "$(from_gcov '.functions[] | "\(.execution_count),\(.name)"' | sort)"

# A switch is one jump through a table, and not branches.
switch=$(grep -n 'switch (' "$sources/covered.c" | cut -d : -f 1)
# shellcheck disable=SC2016
from_gcov '.lines[] | .line_number as $line | .branches[] | "\($line),\(.count)"' |
	grep -v "^$switch," | sort >"$tmp/wanted"
lcov BRDA | cut -d , -f 1,4 | tr - 0 | grep -v "^$switch," | sort >"$tmp/got"
same "and each way of each branch" "$tmp/got" "$tmp/wanted"

ptdump cover --format lcov1 -o "$tmp/all.info" covered.ptm
run genhtml --branch-coverage -o "$tmp/html" "$tmp/all.info"
is "genhtml takes the file, libraries and all, without a warning" "$status $(cat "$tmp/err")" "0 "
like "and counts the lines as it does" "$(cat "$tmp/out")" "\($(lcov LH) of $(lcov LF) lines\)"
like "and the functions" "$(cat "$tmp/out")" "\($(lcov FNH) of $(lcov FNF) functions\)"
like "and the branches" "$(cat "$tmp/out")" "\($(lcov BRH) of $(lcov BRF) branches\)"
is "JSON has the same" "$(ask '.lines.hit, .branches.found, .functions.hit, (.files[0].lines | length)' cover covered.ptm)" \
	"$(lcov LH && lcov BRF && lcov FNH && lcov LF)"
fails "--stats tells the totals" 0 "^lines +$(lcov LH) of $(lcov LF)" ptdump cover --stats covered.ptm
like "a separate debug file serves" "$(ptdump cover --source requests.c crash.ptm)" '^FNDA:7,handle_request'
fails "code without lines" 1 'build with -g' ptdump cover --object stacks-stripped variants.ptm

ptdump cover --format drcov --object covered -o "$tmp/run.drcov" covered.ptm
like "drcov lists the module" "$(head -n 5 "$tmp/run.drcov" | paste -s -d '|')" \
	'^DRCOV VERSION: 2\|DRCOV FLAVOR: drcov\|Module Table: version 2, count 1\|Columns: id, base, end, entry, path\|0, 0x[0-9a-f]+000, 0x[0-9a-f]+000, 0x0, /.*/covered$'
tail -n +7 "$tmp/run.drcov" | od -A n -v -t u2 -w8 >"$tmp/blocks"
is "and counts its blocks" "$(sed -n 6p "$tmp/run.drcov")" "BB Table: $(wc -l <"$tmp/blocks") bbs"
awk '{ for (i = 0; i < $3; i++) print $1 + 65536 * $2 + i }' "$tmp/blocks" >"$tmp/got"
base=$(sed -n 5p "$tmp/run.drcov" | cut -d , -f 2) end=$(sed -n 5p "$tmp/run.drcov" | cut -d , -f 3)
ptdump insn --bytes covered.ptm | awk '/^0/ && !seen[$1]++ { print $1, length($3) / 2 }' | sort |
	while read -r ip size; do
		[ $((0x$ip < base || 0x$ip >= end)) = 1 ] || seq $((0x$ip - base)) $((0x$ip - base + size - 1))
	done >"$tmp/wanted"
same "which are exactly the bytes that ran" "$tmp/got" "$tmp/wanted"
check "at the offsets that a disassembler has" \
	grep -qx $((0x$(nm "$workloads/covered" | awk '$3 == "collatz" { print $1 }'))) "$tmp/got"
check "drcov needs no symbols" \
	ptdump cover --format drcov --object stacks-stripped -o "$tmp/stripped.drcov" variants.ptm
fails "an object that did not run" 1 "no object that matches 'nothing'" \
	ptdump cover --format drcov --object nothing covered.ptm
done_testing
