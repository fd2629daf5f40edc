#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# The stress test and the kselftests under KASAN, lockdep and kmemleak. Emulated, that takes hours.
# vm: --kernel debug --unkind 5 --timeout 0
# timeout: 36000
. "$(dirname "$0")/../tap.sh"
need_model

sh "$top/selftests/kmod/stress_vm.sh"
stress=$?
sh "$top/selftests/kmod/kselftests_vm.sh" && exit $stress
