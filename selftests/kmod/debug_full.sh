#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# The kselftests under KASAN and lockdep.
# vm: --kernel debug --unkind 5
# timeout: 7200
. "$(dirname "$0")/../tap.sh"
need_model

sh "$top/selftests/kmod/kselftests_vm.sh"
