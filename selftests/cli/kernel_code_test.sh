#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# Modules, BPF and ITS thunks that come and go are decoded whole.
. "$(dirname "$0")/../tap.sh"
. "$top/selftests/cli/kernel_code.sh"

use_kernel 6.1 cascadelake
check_announced
done_testing
