#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# timeout: 3600
# Workers and memory on large recordings. The first run records them, which takes minutes.
. "$(dirname "$0")/bench.sh"

bytes_of() {
	ptdump stat --json "$1" | sed -n 's/.*"trace_bytes": *\([0-9]*\).*/\1/p' | head -n 1
}

small=$("$top/selftests/bench/large-trace" 200m) || bail_out "cannot record 200 MB"
large=$("$top/selftests/bench/large-trace" 2g) || bail_out "cannot record 2 GB"
small_bytes=$(bytes_of "$small") large_bytes=$(bytes_of "$large")
check "the traces are large enough" test "$small_bytes" -ge 200000000 -a "$large_bytes" -ge 2000000000

count="ptdump top --by ip --csv"
measure 5 one "$count -j1 $small" two "$count -j2 $small"
same "two workers give the counts of one" "$tmp/two.out" "$tmp/one.out"
for engine in fast libipt; do
	"ptdump_$engine" top --by ip --csv --last 100ms "$small" >"$tmp/$engine"
done
same "and at its end those of libipt" "$tmp/fast" "$tmp/libipt"
diag "$small_bytes bytes: -j1 $(ms one) ms, -j2 $(ms two) ms"
target "-j2, times -j1" "$(ratio "$(ms one)" "$(ms two)")" at-least 1.7

measure 2 large "$count -j1 $large" both "$count -j2 $large"
same "so they do on 2 GB" "$tmp/both.out" "$tmp/large.out"
diag "$large_bytes bytes: -j1 $(ms large) ms, -j2 $(ms both) ms"
target "2 GB, peak MiB of memory with -j2" "$(ratio "$(kib both)" 1024)" at-most 512
target "2 GB, time for a byte over that of 200 MB" \
	"$(ratio "$(ms large)" "$(ratio "$(ms one)" "$(awk "BEGIN { print $small_bytes / $large_bytes }")")")" \
	at-most 1.2
done_testing
