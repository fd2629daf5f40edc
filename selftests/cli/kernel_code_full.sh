#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# The kernel's code is right or a gap, on each kernel, also where nobody tells of a change.
. "$(dirname "$0")/../tap.sh"
. "$top/selftests/cli/kernel_code.sh"

use_kernel 6.1 skylake
check_unannounced
check_probed
check_lost_pokes
for newer in 6.12 7.x; do
	use_kernel $newer cascadelake
	check_announced
done
done_testing
