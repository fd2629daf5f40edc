#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# The recorder from stand-in rings into tmpfs, beside cp of the file that it wrote.
# shellcheck source=selftests/bench/bench.sh
. "$(dirname "$0")/bench.sh"

shm=$(mktemp -d -p /dev/shm) || bail_out "no tmpfs at /dev/shm"
mib=$(df -Pm "$shm" | awk 'NR == 2 { print ($4 > 1200 ? 512 : int($4 / 20) * 8) }')

# feed READERS MB_PER_S compress|plain: sets $rate, $per_core and $size from the best of three.
feed() {
	for _ in 1 2 3; do
		rm -f "$shm/trace.ptm"
		"$tools/capture_tool" "$shm/trace.ptm" "$1" "$mib" "$2" "$3"
	done | sort -n >"$tmp/rates"
	is "$1 readers, $3: the file holds the rings' bytes" "$(wc -l <"$tmp/rates")" 3
	tail -n 1 "$tmp/rates" >"$tmp/best"
	read -r rate per_core size <"$tmp/best"
	diag "$rate MB/s, $per_core MB for each CPU second, file $size of the trace"
}

feed 1 0 plain
for _ in 1 2 3; do
	measure 1 cp "cp $shm/trace.ptm $shm/copy"
	rm -f "$shm/copy"
done
cp_rate=$(awk -v mib="$mib" '$2 && (!ms || $2 < ms) { ms = $2 }
	END { printf "%.0f\n", mib * 1048.576 / ms }' "$tmp/measured")
diag "cp: $cp_rate MB/s"

for readers in 1 2 4; do
	feed "$readers" 0 compress
	target "speed over cp's" "$(ratio "$rate" "$cp_rate")" at-least 0.7
	target "MB for each CPU second" "$per_core" at-least 1000
done
feed 1 100 compress
target "file over trace at 100 MB/s, where there is time to compress" "$size" at-most 0.6
# Below the file's own speed, each further reader must add its share.
one=$rate
for readers in 2 4 8; do
	feed "$readers" 100 compress
	target "speed of $readers such readers over one's" "$(ratio "$rate" "$one")" \
		at-least "$(ratio $((readers * 9)) 10)"
done
rm -rf "$shm"
done_testing
