// SPDX-License-Identifier: GPL-2.0
/*
 * Saves the RTIT MSRs when the driver takes a CPU, and puts them back when it leaves: perf's
 * driver skips writes of values that it believes to be there still.
 *
 * On the CPU itself, with interrupts off and TraceEn clear. With TraceEn set, a write to any of
 * the other MSRs is a #GP.
 */
#include "caps.h"
#include "compat.h"
#include "msr.h"

static void msrs_save_one(struct ptmod_msrs *msrs, u32 number)
{
	msrs->saved[msrs->count].number = number;
	msrs->saved[msrs->count++].value = ptmod_rdmsr(number);
}

void ptmod_msrs_save(struct ptmod_msrs *msrs, const struct ptmod_caps *caps)
{
	msrs->count = 0;
	msrs->vmx_locks_ctl = caps->flags & PTMOD_CPU_NO_TRACE_IN_VMX;
	/* First, for ptmod_msrs_restore(). */
	msrs_save_one(msrs, MSR_IA32_RTIT_CTL);
	msrs_save_one(msrs, MSR_IA32_RTIT_STATUS);
	msrs_save_one(msrs, MSR_IA32_RTIT_OUTPUT_BASE);
	msrs_save_one(msrs, MSR_IA32_RTIT_OUTPUT_MASK);
	/* These exist only where CPUID says so. */
	if (caps->options & PTMOD_OPT_CR3)
		msrs_save_one(msrs, MSR_IA32_RTIT_CR3_MATCH);
	for (u32 i = 0; i < 2 * caps->nr_ranges; i++)
		msrs_save_one(msrs, MSR_IA32_RTIT_ADDR0_A + i);
}

void ptmod_msrs_restore(const struct ptmod_msrs *msrs)
{
	/* The CTL that stays has TraceEn clear, and perf writes that MSR whole at each start. */
	for (unsigned int i = msrs->vmx_locks_ctl && ptmod_vmx_is_on(); i < msrs->count; i++)
		ptmod_wrmsr(msrs->saved[i].number, msrs->saved[i].value);
}
