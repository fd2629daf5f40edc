#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# The kselftests that need KVM. They unload it, so they have a boot to themselves.
# vm: --profile svm --unkind 11
# vm-full: --kernel 7.x --profile svm --unkind 13
# timeout: 900
. "$(dirname "$0")/../tap.sh"
. "$top/selftests/kmod/kselftests.sh"

kselftests guests
done_testing
