#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# The long stress test under KASAN, lockdep and kmemleak.
# vm: --kernel debug --unkind 6
# timeout: 7200
. "$(dirname "$0")/../tap.sh"
need_model

sh "$top/selftests/kmod/stress_vm.sh"
