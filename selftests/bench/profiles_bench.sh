#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# What exact profiles gain: the taken branches and instructions of zlib's minigzip.
. "$(dirname "$0")/bench.sh"
. "$top/selftests/cli/profiles.sh"

for name in plain bolted sampled; do
	taken=$(ptdump export --format bolt "$name.ptm" |
		awk '$1 == "B" && $2 != "X:0" { sum += $4 } END { print sum }')
	instructions=$(ptdump stat --json "$name.ptm" | jq .instructions)
	: "${plain_taken:=$taken}" "${plain_instructions:=$instructions}"
	diag "$name: $taken taken branches ($(ratio "$taken" "$plain_taken")),\
 $instructions instructions ($(ratio "$instructions" "$plain_instructions"))"
done
done_testing
