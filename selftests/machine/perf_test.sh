#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# Linux's own driver and perf vouch for the model.
# timeout: 900
# shellcheck source=selftests/tap.sh
. "$(dirname "$0")/../tap.sh"
# shellcheck source=selftests/machine/perf.sh
. "$top/selftests/machine/perf.sh"

perf_wraps_its_ring '--profile skylake'
done_testing
