#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# The module's kselftests, on each CPU with all that silicon may do, and on each kernel.
# vm: --unkind 1
# vm: --profile broadwell --unkind 1
# vm-full: --profile recent --unkind 1
# vm-full: --profile hybrid --unkind 1
# vm-full: --kargs initcall_blacklist=pt_init --kargs numa=fake=2 --kargs init_on_alloc=0 --unkind 1
# vm-full: --kernel 5.10 --unkind 2
# vm-full: --kernel 6.12 --profile recent --unkind 3
# vm-full: --kernel 7.x --profile hybrid --unkind 4
# timeout: 900
. "$(dirname "$0")/../tap.sh"
. "$top/selftests/kmod/kselftests.sh"

# Some cases read the MSRs, and skip without this.
modprobe -q msr

names='config scope sharing notices text stream ranges flight safety neighbours suspend'
# For make test, Broadwell runs only what its single region and VMX bear on.
if [ "${PTMOD_SUITE-}" = test ] && [ "${PTMOD_VM-}" = broadwell ]; then
	names='stream neighbours suspend'
fi
for name in $names; do
	kselftests "$name"
done
done_testing
