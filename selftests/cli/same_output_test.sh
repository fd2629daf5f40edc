#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# No output depends on -j or the engine, and a filter gives exactly its part of the whole.
# timeout: 900
. "$(dirname "$0")/../tap.sh"
. "$top/selftests/cli/samples.sh"

# alike TRACE COMMAND...
alike() {
	trace=$1.ptm
	shift
	for how in ptdump_stats:1 ptdump_stats:2 ptdump_stats:7 ptdump_libipt:3; do
		{ "${how%:*}" "$@" "-j${how#*:}" "$trace" 2>&1 || echo "$how failed"; } | cksum
	done | uniq >"$tmp/sums"
	like "$* on $trace" "$(paste -s -d , "$tmp/sums")" '^[0-9]+ [0-9]{3,}$'
}

check "the trace is cut into several pieces" [ "$(ptdump stat --stats threads.ptm 2>&1 |
	sed -n 's/.* in \([0-9]*\) pieces.*/\1/p')" -gt 2 ]
alike threads stat --json
alike threads insn --ips
alike threads insn --times --events --source
alike threads calls --json
alike threads calls --inline --stubs --min-time 1us
alike threads top
alike threads top --by ip --csv
alike threads top --by line --total
alike threads latency churn
alike threads crash
alike threads cover
alike threads cover --format drcov
alike threads export --format perfetto
alike threads export --format folded --weight time
alike threads export --format html
alike stacks calls
alike kernel calls --no-lookahead
# libipt takes long over this one.
[ "${PTMOD_SUITE-}" != full ] || alike variants calls

# A line for each instruction: its time in nanoseconds, its thread and its address.
listed() {
	"${decoder:-ptdump}" insn --times "$@" threads.ptm | awk '
		/^\[/ { tid = $2 + 0; next }
		$2 !~ /^\[/ { sub(/\./, "", $1); sub(/^0+/, "", $1); print $1, tid, $2 }'
}

# part NAME CONDITION OPTION...
part() {
	name=$1
	awk "$2" "$tmp/all" >"$tmp/wanted"
	shift 2
	listed "$@" >"$tmp/got"
	same "$name" "$tmp/got" "$tmp/wanted"
	is "$name, counted" "$(ask .instructions stat "$@" threads.ptm)" "$(wc -l <"$tmp/wanted")"
}

listed >"$tmp/all"
lines=$(wc -l <"$tmp/all")
read -r from tid _ <<END
$(sed -n "$((lines / 2))p" "$tmp/all")
END
to=$(sed -n "$((lines * 3 / 4))p" "$tmp/all" | cut -d ' ' -f 1)
part --time "\$1 >= $from && \$1 < $to" --time "${from}ns,${to}ns"
part "--time without an end" "\$1 >= $to" --time "${to}ns,"
part --tid "\$2 == $tid" --tid "$tid"
decoder=ptdump_libipt
part "both, with libipt" "\$2 == $tid && \$1 < $to" --tid "$tid" --time ",${to}ns" --engine libipt
decoder=ptdump

end=$(tail -n 1 "$tmp/all" | cut -d ' ' -f 1)
part --last "\$1 >= $from" --last $((end - from))ns
end=$(awk "\$2 == $tid" "$tmp/all" | tail -n 1 | cut -d ' ' -f 1)
part "--last of one thread" "\$2 == $tid && \$1 >= $from - 1" --tid "$tid" --last $((end - from + 1))ns

whole=$(ask .trace_bytes stat million.ptm)
middle=$(ask 'select(.type == "call").time_ns' calls -f marked million.ptm | sed -n 250p)
check "--time decodes only a part" [ "$(ask .trace_bytes stat --time "${middle}ns,$((middle + 1000))ns" million.ptm)" -lt $((whole / 5)) ]
check "and so does --last" [ "$(ask .trace_bytes stat --last 1us million.ptm)" -lt $((whole / 5)) ]
check "and --tid" [ "$(ask .trace_bytes stat --tid "$tid" threads.ptm)" -lt $(($(ask .trace_bytes stat threads.ptm) * 3 / 4)) ]

absolute=$(ptdump insn --json --absolute --time 0, threads.ptm | head -n 1 | jq .time_ns)
is "--absolute moves both what is shown and what is asked for" \
	"$(ask .instructions stat --absolute --time "${absolute}ns," threads.ptm)" "$lines"
check "to another clock" [ "$absolute" -gt "$(head -n 1 "$tmp/all" | cut -d ' ' -f 1)" ]
done_testing
