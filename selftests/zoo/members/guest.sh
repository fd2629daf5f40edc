# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=sh disable=SC2034,SC2154
# A Linux guest that runs short processes, each of which may get the CR3 of the one before, and
# flips a static key on and off between them. The first and last moments of a process are gaps.
. "$top/selftests/cli/linux_guest.sh"
cat >work <<END
for key in 1 0; do
	for _ in \$(seq $(((scale + 4) / 5))); do
		/short_one; /short_two; ls /proc | wc -l
	done
	echo \$key >/proc/sys/kernel/sched_schedstats
done
END
pack_guest "${PTMOD_KERNEL:-6.1}" "$build/selftests/workloads/short_one" \
	"$build/selftests/workloads/short_two"
machine='--profile svm' side=guest least=20
before=". '$top/selftests/cli/linux_guest.sh'; boot_guest >/dev/null"
# shellcheck disable=SC2016
flags='--vm $qemu'
command="sh -c \". '$top/selftests/cli/linux_guest.sh'; echo >&3; await finished\""
prints='^finished'
