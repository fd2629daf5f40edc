#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# The ways in which a run of ptmod-vm can end, and kexec.
# shellcheck source=selftests/tap.sh disable=SC2016
. "$(dirname "$0")/../tap.sh"
# shellcheck source=selftests/machine/launcher.sh
. "$top/selftests/machine/launcher.sh"

fails "a command that does not exist" 127 'No such file' vm --no-module -- no-such-command
fails "the time limit" 124 'raise --timeout' vm --no-module --timeout 1 -- sleep 1000
run vm --no-module --share "$tmp" --timeout 8 -c "{ seq 1000; sleep 1000; } >'$tmp/open'"
is "keeps what was written to a file that is still open" "$status $(wc -l <"$tmp/open")" "124 1000"
fails "a warning of the kernel" 125 'WARNING: planted' \
	vm --no-module -c 'echo "<2>WARNING: planted" >/dev/kmsg'
fails "a panic" 125 'Kernel panic' vm --no-module --console console -c 'echo c >/proc/sysrq-trigger'
like "--console keeps it" "$(cat console)" 'sysrq triggered crash'
check "a panic that is expected" vm --no-module --expect-reset -c 'echo c >/proc/sysrq-trigger'
check "a reboot that is expected" vm --no-module --expect-reset -- busybox reboot -f
fails "a reboot that is not" 125 'stopped before the command ended' \
	vm --no-module -- busybox reboot -f
fails "one that does not come" 125 'no reset came' vm --no-module --expect-reset -- true
is "a reader that leaves ends the command" "$(vm --no-module -- yes | head -n 1)" y

fails "kexec while tracing breaks a rule" 125 'cpu0: tracing-at-boot' vm --no-module -c '
	if [ "$PTMOD_VM_BOOT" = 1 ]; then '"$start_tracing"'; ptlog kexec; fi
	ptlog start --comm known && "$1" && ptlog threads' -- "$workloads/known"
like "the command runs again, and the log finds the new kernel's tasks" "$(cat out)" ' 24 known$'

run env -u MAKEFLAGS -u MAKELEVEL make -s -C "$top" vm NO_SETUP=1 KARGS='pti=off' \
	CMD='cat /proc/cmdline; dmesg | grep isolation'
like "make vm passes kernel arguments" "$(cat out)" 'page tables isolation: disabled'
done_testing
