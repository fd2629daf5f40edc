#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# Suspend, reboot, power-off, kexec and panic during a trace. Each needs a machine to itself.
# timeout: 900
. "$(dirname "$0")/../tap.sh"
. "$top/selftests/kmod/kselftests.sh"

if ! on_model; then
	kselftests suspend
	done_testing
fi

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
	ends_by poweroff 'Power down'
	ends_by kexec 'Starting new kernel'
	ends_by panic 'Kernel panic'

	# The host's files do not come back from a suspend, so the test runs from memory.
	# shellcheck disable=SC2016
	run "$vm" --kernel "$kernel" --unkind 1 --timeout 300 -c '
		cp "$1" $(ldd "$1" | grep -o "/[^ ]*") /tmp && cd /tmp &&
		exec ./ld-linux-x86-64.so.2 --library-path . "./${1##*/}"' "$programs/suspend_kselftest"
	count_cases "$kernel: suspend"
	unlike "$kernel: the machine can suspend" "$(cat "$tmp/out")" SKIP
done
done_testing
