#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# The black box on every kernel: real panics, a real crash kernel, and its dump as Debian saves it.
# timeout: 3600
. "$(dirname "$0")/../tap.sh"
. "$top/selftests/cli/blackbox.sh"

for each in 6.1:cascadelake 5.10:skylake 6.12:hybrid 7.x:cascadelake; do
	use_kernel "${each%:*}" "${each#*:}"
	play reload neighbours probes disarmed suspend record killed oops kdump panic
	check_reload
	check_neighbours
	check_probes
	check_disarmed
	check_suspend
	check_record
	check_killed
	check_oops
	check_panic vmcore
	[ "$kernel" != 6.1 ] || check_forms
done

# No MTC packets, and one region to a table.
use_kernel 6.1 broadwell
play probes oops
exact probes.ptm probes.log
check_oops

unkind=1
use_kernel 6.1 recent
play probes oops
check_probes
check_oops
done_testing
