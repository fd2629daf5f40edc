#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# Coverage, memory references and branch profiles of code whose answers are known.
# vm:
. "$(dirname "$0")/../tap.sh"
. "$top/selftests/cli/record.sh"

record --no-compress -- "$workloads/odd_insns"

ptdump cover --source odd_insns.c "$trace" >"$tmp/lcov"
is "no branch is lost behind unknown bytes, and none is invented" \
	"$(sed -n 's/^BRDA:\([0-9]*\),.*/\1/p' "$tmp/lcov" | uniq -c | xargs)" \
	"$(grep -n 'two branches' "$top/selftests/workloads/odd_insns.c" | sed 's/:.*//; s/^/4 /' | xargs)"
like "a function has its last line" "$(cat "$tmp/lcov")" \
	"^FN:[0-9]+,$(wc -l <"$top/selftests/workloads/odd_insns.c"),main\$"

filled=$((0x$(nm "$workloads/odd_insns" | awk '$3 == "filled" { print $1 }')))
is "after POPF, a string instruction's address is unknown and not wrong" \
	"$(ptdump mem --json --range "$(printf '%x-%x' $filled $((filled + 63)))" "$trace" 2>/dev/null |
		grep -o '"address": *"[^"]*"' | cut -d '"' -f 4 | xargs)" \
	"$(printf '%#x %#x' $((filled + 17)) $((filled + 32)))"

ptdump export --format bolt "$trace" >"$tmp/bolt"
ptdump insn --ips "$trace" >"$tmp/ips"
awk '$1 == "B" && $2 != "X:0" { print $2, $3, $4 }' "$tmp/bolt" | sort >"$tmp/got"
sed 's/^0*//' "$tmp/ips" | awk 'NR == FNR { wanted[$1 " " $2] = 1; next }
	(last " " $1) in wanted { seen[last " " $1]++ } { last = $1 }
	END { for (pair in seen) print pair, seen[pair] }' "$tmp/got" - | sort >"$tmp/wanted"
same "each branch of a BOLT profile was taken that often" "$tmp/got" "$tmp/wanted"
is "and each ends one range" \
	"$(ptdump export --format autofdo "$trace" | awk -F : '/-[^>]/ { sum += $2 } END { print sum }')" \
	"$(awk '{ sum += $3 } END { print sum }' "$tmp/got")"
fails "an object that did not run" 1 'no object that matches' \
	ptdump export --format autofdo --object nothing "$trace"
like "pprof's file is gzipped and has the names" \
	"$(ptdump export --format pprof "$trace" | gzip -dc | grep -ac __libc_start_main)" '^[1-9]'
done_testing
