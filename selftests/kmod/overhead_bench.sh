#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# What ptmod and perf's intel_pt add to the kernel's work, by the model's exact counts.
# vm: --cpus 1 --kargs iomem=relaxed
. "$(dirname "$0")/../tap.sh"
. "$top/selftests/kmod/kselftests.sh"
need_model

# compare WORKLOAD AMOUNT UNIT: the untraced run's counts are taken off both drivers'.
compare() {
	for driver in none perf ptmod; do
		"$programs/overhead" $driver "$1" "$2" || bail_out "cannot measure $1 with $driver"
	done >"$tmp/counts"
	read -r perf ptmod ratio perf_msrs ptmod_msrs <<-EOF
		$(awk -v workload="$1" '
			NR == 1 { instructions = $1; msrs = $2; next }
			{
				units = workload == "switches" ? $3 : $4 / 1048576
				cost[NR] = ($1 - instructions) / units
				accesses[NR] = ($2 - msrs) / units
			}
			END {
				printf "%.0f %.0f %.3f %.2f %.2f\n", cost[2], cost[3], cost[3] / cost[2],
					accesses[2], accesses[3]
			}' "$tmp/counts")
	EOF
	diag "for each $3: kernel instructions: ptmod $ptmod, perf $perf, ratio $ratio"
	diag "for each $3: MSR accesses: ptmod $ptmod_msrs, perf $perf_msrs"
	check "half of perf's instructions or fewer for each $3" awk "BEGIN { exit !($ratio <= 0.5) }"
	check "no more MSR accesses than perf for each $3" \
		awk "BEGIN { exit !($ptmod_msrs <= $perf_msrs) }"
}

compare switches 20000 "context switch"
compare bytes $((32 << 20)) "MiB of trace"
done_testing
