#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# The packet listing against Intel's test vectors, and against perf's counts on real hardware.
# shellcheck source=selftests/tap.sh
. "$(dirname "$0")/../tap.sh"
need_corpus

lists_as_intel_does() {
	# shellcheck disable=SC2046 # The options are words.
	ptdump $(sed -n 's/^ptdump-options://p' "$1/case.txt") "$1/trace.pt" >"$tmp/listing" &&
		diff -b "$1/ptdump.exp" "$tmp/listing"
}

for case in "$PTMOD_CORPUS"/libipt-suite/*/; do
	check "$(basename "$case")" lists_as_intel_does "$case"
done

# In the words of expected.txt.
count_packets() {
	awk '/^\[/ { if ($2 != "stream") print; cpu = "cpu" ($5 + 0); next }
	     { sub(/mode.*/, "mode", $2); sub(/tnt\./, "tnt", $2); count[cpu ".packet." $2]++ }
	     END { for (name in count) print name ": " count[name] }' | sort
}

for case in "$PTMOD_CORPUS"/hardware/*-perf; do
	grep '\.packet\.' "$case/expected.txt" | sort >"$tmp/wanted"
	ptdump --no-pad "$case/perf.data" 2>&1 | count_packets >"$tmp/got"
	same "$(basename "$case"): perf's packet counts" "$tmp/got" "$tmp/wanted"
	# shellcheck disable=SC2002 # It must be a pipe.
	cat "$case/perf.data" | ptdump --no-pad - 2>&1 | count_packets >"$tmp/got"
	same "$(basename "$case"): the same through a pipe" "$tmp/got" "$tmp/wanted"
done

done_testing
