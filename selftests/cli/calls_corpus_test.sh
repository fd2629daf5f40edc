#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# On traces from real CPUs and on Intel's test vectors, with their gaps, transactions and modes,
# calls nest and account for every instruction.
. "$(dirname "$0")/../tap.sh"
need_corpus

# Prints what is wrong with the case in the current folder.
examine() {
	# shellcheck disable=SC2046
	set -- $(awk '$1 == "cpu:" && $2 ~ /\// { print "--cpu", $2 } $1 == "image:" { print "--image", $2 "@" $3 }' case.txt) \
		-j1 trace.pt
	if ! ptdump stat --json "$@" >"$tmp/stat" 2>"$tmp/err"; then
		grep -q PSB "$tmp/err" || echo "stat failed" # some vectors have none
		return
	fi
	all=$(sed 's/.*"instructions": \([0-9]*\).*/\1/' "$tmp/stat")
	echo "$PWD" >>"$tmp/examined"
	{
		ptdump calls --json "$@" || echo "calls failed" >&3
		ptdump top --csv "$@" >"$tmp/top" || echo "top failed" >&3
	} | awk -f "$top/selftests/cli/stacks.awk"
	awk -F , -v all="$all" '{ sum += $2 } END { if (sum != all) print "top has " sum " of " all }' "$tmp/top"
} 3>&1 2>/dev/null

for set in hardware libipt-suite; do
	: >"$tmp/examined"
	for folder in "$PTMOD_CORPUS/$set"/*/; do
		cd "$folder" && [ -f trace.pt ] && grep -q ^image: case.txt &&
			examine | sed "s@^@${folder%/}: @"
	done >"$tmp/wrong"
	is "$set: calls nest, and top adds up" "$(head -n 20 "$tmp/wrong")" ""
	check "in $(wc -l <"$tmp/examined") cases" [ "$(wc -l <"$tmp/examined")" -ge 2 ]
done
done_testing
