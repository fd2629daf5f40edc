#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# Linux's own driver and perf vouch for the model.
# timeout: 900
# shellcheck source=selftests/tap.sh
. "$(dirname "$0")/../tap.sh"
# shellcheck source=selftests/machine/perf.sh
. "$top/selftests/machine/perf.sh"

perf_records '--profile skylake' '' -e intel_pt//u --per-thread -- "$workloads/known"
perf_equals_log 1
done_testing
