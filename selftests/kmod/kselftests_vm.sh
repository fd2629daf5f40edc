#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# The module's kselftests, on each CPU with all that silicon may do, and on each kernel.
# vm: --unkind 1
# vm: --profile broadwell --unkind 1
# vm: --profile recent --unkind 1
# vm: --profile hybrid --unkind 1
# vm: --kargs initcall_blacklist=pt_init --kargs numa=fake=2 --kargs init_on_alloc=0 --unkind 1
# vm-full: --kernel 6.12 --profile recent --unkind 3
# vm-full: --kernel 7.x --profile hybrid --unkind 4
# timeout: 900
. "$(dirname "$0")/../tap.sh"
. "$top/selftests/kmod/kselftests.sh"

# Some cases read the MSRs, and skip without this.
modprobe -q msr

names='config scope stream ranges flight safety neighbours suspend'
# For make test, the other machines run only what their differences bear on.
if [ "${PTMOD_SUITE-}" = test ] && on_model; then
	case ${PTMOD_VM-} in
	broadwell) names='config stream neighbours suspend' ;;
	recent | hybrid) names='config' ;;
	*) [ -e /sys/bus/event_source/devices/intel_pt ] || names='stream safety' ;;
	esac
fi
for name in $names; do
	kselftests "$name"
done
done_testing
