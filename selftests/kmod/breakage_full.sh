#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# Breaks the driver on purpose, one way at a time. The suite has to catch each.
# timeout: 1800
. "$(dirname "$0")/../tap.sh"
. "$top/selftests/kmod/kselftests.sh"
need_model

source=$tmp/source
mkdir "$source"
cp -R "$top/Kbuild" "$top/kmod" "$top/uapi" "$source"

# breaks NAME FILE SED-SCRIPT EVIDENCE PTMOD-VM-ARGUMENTS...
breaks() {
	name=$1 file=kmod/$2 script=$3 evidence=$4
	shift 4
	sed -i "$script" "$source/$file"
	if cmp -s "$top/$file" "$source/$file"; then
		fail "$name" "$file has changed, and '$script' no longer breaks it"
		return
	fi
	run "$top/userspace/ptmod-vm/setup" module 6.1 "$source" "$tmp/module"
	cp "$top/$file" "$source/$file"
	if [ "$status" != 0 ]; then
		fail "$name" "it does not build: $(cat "$tmp/err")"
		return
	fi
	run "$top/selftests/machine/ptmod-vm" --unkind 1 --timeout $((600 * ${PTMOD_TIME_FACTOR:-1})) \
		--module "$tmp/module/ptmod.ko" "$@"
	like "$name is caught" "$([ "$status" = 0 ] || cat "$tmp/out" "$tmp/err")" "$evidence"
}

# breaks_case NAME FILE SED-SCRIPT EVIDENCE PROGRAM CASE: without perf's help with the PMI.
breaks_case() {
	breaks "$1" "$2" "$3" "$4" --kargs initcall_blacklist=pt_init --kargs numa=fake=2 \
		--kargs init_on_alloc=0 --kargs nmi_watchdog=0 \
		-c "modprobe msr && exec $programs/$5_kselftest -t $6"
}

breaks_case "a write to an MSR while tracing" span.c \
	's/ptmod_wrmsr(MSR_IA32_RTIT_CTL, ring->ctl | RTIT_CTL_TRACEEN);/&\n\twrmsrl_safe(MSR_IA32_RTIT_STATUS, 0);/' \
	'WRMSR 0x571' stream flush_publishes_and_goes_on
breaks_case "a missing PMI acknowledgement" pmi.c '/apic->write(APIC_LVTPC/d' \
	'^not ok' stream lossless_ring_wraps_twenty_times
breaks_case "a misaligned region" topa.c 's/pages\[index << order\]/pages[(index << order) ^ 1]/' \
	topa-region-alignment stream flush_publishes_and_goes_on
breaks_case "a missing STOP entry" topa.c 's/\(marked\[2\]\] |= TOPA_INT\) | TOPA_STOP/\1/' \
	'^not ok' stream unread_bytes_are_never_overwritten
breaks_case "a page that is not zeroed" pages.c 's/ | __GFP_ZERO//' '^not ok' safety pages_are_zeroed
breaks_case "an MSR that is not put back for perf" msr.c \
	'/msrs_save_one(msrs, MSR_IA32_RTIT_OUTPUT_MASK)/d' '^not ok' neighbours msrs_are_left_as_they_were_found
breaks "tracing on into the next kernel" power.c '/^	ptmod_cpus_shut_down();/d' tracing-at-reset \
	--expect-reset -- "$programs/shutdown" kexec
done_testing
