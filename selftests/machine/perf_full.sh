#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# Linux's own driver and perf vouch for the other profiles, for processes and for kernel mode.
# shellcheck source=selftests/tap.sh
. "$(dirname "$0")/../tap.sh"
# shellcheck source=selftests/machine/perf.sh
. "$top/selftests/machine/perf.sh"

perf_records '--profile broadwell' '' -e intel_pt//u --per-thread -- gzip -c text
perf_equals_log 1

perf_wraps_its_ring '--profile skylake'
perf_wraps_its_ring '--profile recent --unkind 1'

perf_records '--profile hybrid' '' -e intel_pt/cyc/u -- sh -c 'gzip <text | cksum'
perf_equals_log 3

perf_records '--profile skylake' '' -e intel_pt// --kcore --per-thread -- "$workloads/known"
check "the kernel was traced" test "$("$build/ptlog" ips --file log --kernel | wc -l)" -gt 10000
perf_equals_log 1
done_testing
