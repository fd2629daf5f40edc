// SPDX-License-Identifier: GPL-2.0
/*
 * The ToPA interrupt. It is an NMI, shared with the performance counters.
 *
 * perf's handler runs before ours and, while it has any event, acknowledges every status bit.
 * So the status bit only decides who claims the NMI; the work follows from the output position.
 */
#include <linux/jiffies.h>
#include <asm/apic.h>
#include <asm/nmi.h>
#include <asm/perf_event.h>

#include "ptmod.h"

/* A PMI can arrive after its cause was dealt with, and can arrive twice. */
#define PMI_STRAGGLERS 2
#define PMI_MAX_DELAY HZ

static DEFINE_PER_CPU(unsigned int, stragglers);
static DEFINE_PER_CPU(unsigned long, stragglers_until);

/* Output has passed an INT entry. */
void ptmod_pmi_expect(void)
{
	__this_cpu_write(stragglers_until, jiffies + PMI_MAX_DELAY);
	__this_cpu_write(stragglers, PMI_STRAGGLERS);
}

void ptmod_pmi_acknowledge(void)
{
	ptmod_wrmsr(MSR_CORE_PERF_GLOBAL_OVF_CTRL, GLOBAL_STATUS_TRACE_TOPAPMI);
	/* Delivery masks the entry. apic_write() is not available to modules. */
	apic->write(APIC_LVTPC, APIC_DM_NMI);
}

/*
 * A single-entry CPU has a few hundred bytes left at its PMI. If the kernel is traced, the other
 * handlers could use them up, so move to the next region before they run.
 */
static int pmi_handle_early(unsigned int type, struct pt_regs *regs)
{
	struct ptmod_ring *ring = __this_cpu_read(ptmod_cpu_ring);

	if (ring && ring->topa.single && ring->ctl & RTIT_CTL_OS)
		ptmod_span_interrupt(ring);
	return NMI_DONE;
}

static int pmi_handle(unsigned int type, struct pt_regs *regs)
{
	struct ptmod_ring *ring = __this_cpu_read(ptmod_cpu_ring);
	int handled = NMI_DONE;

	if (!ring)
		return NMI_DONE;
	/* Acknowledge first: a PMI that is dropped until then has its work done below. */
	if (ptmod_rdmsr(MSR_CORE_PERF_GLOBAL_STATUS) & GLOBAL_STATUS_TRACE_TOPAPMI) {
		ptmod_pmi_acknowledge();
		handled = NMI_HANDLED;
	}
	ptmod_span_interrupt(ring);
	return handled;
}

/* This runs only if nobody has claimed the NMI, so it takes nothing from other sources. */
static int pmi_handle_straggler(unsigned int type, struct pt_regs *regs)
{
	if (!__this_cpu_read(stragglers) || time_after(jiffies, __this_cpu_read(stragglers_until)))
		return NMI_DONE;
	__this_cpu_dec(stragglers);
	ptmod_pmi_acknowledge();
	return NMI_HANDLED;
}

int __init ptmod_pmi_init(void)
{
	int err = register_nmi_handler(NMI_LOCAL, pmi_handle, 0, "ptmod");

	if (!err)
		err = register_nmi_handler(NMI_UNKNOWN, pmi_handle_straggler, 0, "ptmod");
	if (!err && !ptmod_caps_multi_topa())
		err = register_nmi_handler(NMI_LOCAL, pmi_handle_early, NMI_FLAG_FIRST,
					   "ptmod-early");
	if (err)
		ptmod_pmi_exit();
	return err;
}

void ptmod_pmi_exit(void)
{
	unregister_nmi_handler(NMI_LOCAL, "ptmod-early");
	unregister_nmi_handler(NMI_LOCAL, "ptmod");
	unregister_nmi_handler(NMI_UNKNOWN, "ptmod");
}
