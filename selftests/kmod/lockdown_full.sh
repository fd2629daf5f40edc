#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# It locks the kernel down, so it has a seed, and with that a boot, to itself.
# vm: --unkind 21
. "$(dirname "$0")/../tap.sh"
. "$top/selftests/kmod/kselftests.sh"

kselftests lockdown
done_testing
