#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# Reboot, power-off, kexec and panic during a trace. Each needs a machine to itself.
# timeout: 900
. "$(dirname "$0")/../tap.sh"
. "$top/selftests/kmod/kselftests.sh"
need_model

vm=$top/selftests/machine/ptmod-vm

# ends_by HOW MESSAGE: the model reports a violation if a CPU still traces at the reset.
ends_by() {
	check "$kernel: $1 leaves no CPU tracing" "$vm" --kernel "$kernel" --unkind 1 --timeout 300 \
		--expect-reset --console "$tmp/console" -- "$programs/shutdown" "$1"
	like "$kernel: it was a $1" "$(cat "$tmp/console")" "$2"
}

kernels=6.1
[ "${PTMOD_SUITE-}" != full ] || kernels='6.1 6.12 7.x'
for kernel in $kernels; do
	ends_by reboot 'Restarting system'
	[ "${PTMOD_SUITE-}" != full ] || ends_by poweroff 'Power down'
	ends_by kexec 'Starting new kernel'
	ends_by panic 'Kernel panic'
done
done_testing
