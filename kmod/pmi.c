// SPDX-License-Identifier: GPL-2.0
/*
 * Acknowledges the ToPA interrupt (PMI), and accounts for those that may still be on their way,
 * which the kernel would report as unknown NMIs. The handlers are in nmi.c.
 *
 * The state is per CPU, and is touched only there, with interrupts off or in an NMI.
 */
#include <linux/jiffies.h>
#include <asm/apic.h>
#include <asm/perf_event.h>

#include "compat.h"
#include "pmi.h"

/* A PMI can arrive after its cause was dealt with, and can arrive twice. */
#define PMI_MAX_SPURIOUS 2
#define PMI_MAX_DELAY HZ

static DEFINE_PER_CPU(unsigned int, spurious_left);
static DEFINE_PER_CPU(unsigned long, spurious_until);

/* Output has passed an INT entry. */
void ptmod_pmi_expect(void)
{
	__this_cpu_write(spurious_until, jiffies + PMI_MAX_DELAY);
	__this_cpu_write(spurious_left, PMI_MAX_SPURIOUS);
}

void ptmod_pmi_acknowledge(void)
{
	ptmod_wrmsr(MSR_CORE_PERF_GLOBAL_OVF_CTRL, GLOBAL_STATUS_TRACE_TOPAPMI);
	/* Delivery masks the entry. apic_write() is not available to modules. */
	apic->write(APIC_LVTPC, APIC_DM_NMI);
}

/* Return: whether an NMI that nobody has claimed may be a PMI of ours. */
bool ptmod_pmi_claim_spurious(void)
{
	if (!__this_cpu_read(spurious_left) || time_after(jiffies, __this_cpu_read(spurious_until)))
		return false;
	__this_cpu_dec(spurious_left);
	ptmod_pmi_acknowledge();
	return true;
}
