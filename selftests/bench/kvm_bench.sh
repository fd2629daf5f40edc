#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# ptdump kvm stat beside perf kvm stat report, on a built file of a million VMX exits.
# shellcheck source=selftests/bench/bench.sh
. "$(dirname "$0")/bench.sh"
# shellcheck source=selftests/cli/kvm.sh
. "$top/selftests/cli/kvm.sh"
need_program perf
cd "$tmp" || exit 1

random_exits 1000000 | build_kvm_file vmx million.data
random_exits 200000 | build_kvm_file vmx fifth.data
perf="perf kvm -i million.data stat report"
! $perf --stdio >/dev/null 2>&1 || perf="$perf --stdio"

measure 3 million "ptdump kvm stat million.data" fifth "ptdump kvm stat fifth.data" \
	perf "$perf" 2>perf.errors
cat perf.out perf.errors | perf_columns | sort -u >wanted
perf_columns <million.out | sort >got
same "the report equals perf's" got wanted
like "it has all exits" "$(cat million.out)" 'Total Samples:1000000,'

diag "a million exits: ptdump $(ms million) ms and $(kib million) KiB," \
	"perf $(ms perf) ms and $(kib perf) KiB"
target "speed over perf's" "$(ratio "$(ms perf)" "$(ms million)")" at-least 1
target "memory over that for a fifth as many" "$(ratio "$(kib million)" "$(kib fifth)")" at-most 1.1
done_testing
