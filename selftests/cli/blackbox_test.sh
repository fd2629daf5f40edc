#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# The black box after an oops, read from the running system; and an oops in a recording.
. "$(dirname "$0")/../tap.sh"
. "$top/selftests/cli/blackbox.sh"

use_kernel 6.1 skylake
play sizes trigger oops
check_sizes
check_trigger
check_oops
done_testing
