#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# Loading the module on a CPU without PT.
# vm: --profile nopt
. "$(dirname "$0")/../tap.sh"
need_model

lines=$(dmesg | wc -l)
fails "insmod fails with ENODEV" 1 'No such device$' insmod "$PTMOD_KO"
# The kernel has remarks of its own on any module from outside its tree.
is "one line in the log says why" \
	"$(dmesg | tail -n "+$((lines + 1))" | grep -v taint | sed 's/^\[[^]]*\] //')" \
	"ptmod: this CPU has no Intel Processor Trace, or the hypervisor hides it"
is "nothing is left" "$(find /dev /sys/module /sys/class -maxdepth 1 \( -name 'ptrace*' -o -name ptmod \))" ""
done_testing
