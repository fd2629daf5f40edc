#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# Each profile, as CPUID and Linux's own driver see it.
# vm:
# vm: --profile broadwell --unkind 1
# vm: --profile recent --unkind 1
# vm-full: --profile hybrid --unkind 1
# vm-full: --profile cascadelake
# vm: --profile svm
# vm: --profile nopt
# shellcheck source=selftests/tap.sh
. "$(dirname "$0")/../tap.sh"
need_model

pmu=/sys/bus/event_source/devices/intel_pt
modprobe cpuid

# leaf CPU SUBLEAF: EAX, EBX and ECX of leaf 0x14.
leaf() {
	dd if="/dev/cpu/$1/cpuid" bs=16 count=1 iflag=skip_bytes skip=$(($2 << 32 | 0x14)) status=none |
		od -An -N12 -tx4
}

# offers CPU LEAVES: values from the CPUID dumps of real machines.
offers() {
	is "CPU $1 of $PTMOD_VM" "$(leaf "$1" 0)$(leaf "$1" 1)" " $2"
}

# linux_sees CAPABILITY VALUE
linux_sees() {
	read -r value <"$pmu/caps/$1"
	is "Linux sees $1 as $2" "$value" "$2"
}

# mitigates VULNERABILITY REGEX
mitigates() {
	like "Linux mitigates $1" "$(cat "/sys/devices/system/cpu/vulnerabilities/$1")" "$2"
}

case $PTMOD_VM in
skylake)
	mitigates meltdown PTI
	mitigates spectre_v2 Retpolines
	;;
cascadelake)
	mitigates spectre_v2 'Enhanced.*IBRS'
	mitigates indirect_target_selection 'Aligned branch/return thunks'
	;;
esac

case $PTMOD_VM in
skylake | cascadelake | svm)
	offers 1 '00000001 0000000f 00000007 02490002 003f3fff 00000000'
	linux_sees ptwrite 0
	;;
broadwell)
	offers 1 '00000000 00000001 00000001 00000000 00000000 00000000'
	linux_sees topa_multiple_entries 0
	;;
recent)
	offers 1 '00000001 0000007f 00000007 02490002 003f003f 00000000'
	linux_sees ptwrite 1
	;;
hybrid)
	offers 0 '00000001 0000005f 00000007 02490002 003f003f 00000000'
	offers 1 '00000001 0000005f 80000007 02490002 003f1fff 00000000'
	check "Linux sees two kinds of core" test -e "$pmu/../cpu_atom"
	;;
nopt)
	unlike "no CPU has the flag" "$(grep ^flags /proc/cpuinfo)" intel_pt
	check "Linux has no PT driver" test ! -e "$pmu"
	;;
esac
done_testing
