// SPDX-License-Identifier: GPL-2.0
/*
 * Handles the ToPA interrupt. It is an NMI, shared with the performance counters, so the handlers
 * take no lock and reach the ring only through ptmod_span_interrupt().
 *
 * perf's handler runs before ours and, while it has any event, acknowledges every status bit. So
 * the status bit only decides who claims the NMI; the work follows from the output position.
 */
#include <asm/nmi.h>
#include <asm/perf_event.h>

#include "caps.h"
#include "compat.h"
#include "cpu.h"
#include "nmi.h"
#include "pmi.h"
#include "ring.h"
#include "span.h"

/*
 * A single-entry CPU has a few hundred bytes left at its PMI. If the kernel is traced, the other
 * handlers could use them up, so move to the next region before they run.
 */
static int nmi_handle_early(unsigned int type, struct pt_regs *regs)
{
	struct ptmod_ring *ring = __this_cpu_read(ptmod_cpu_ring);

	if (ring && ring->topa.single && ring->ctl & RTIT_CTL_OS)
		ptmod_span_interrupt(ring);
	return NMI_DONE;
}

static int nmi_handle(unsigned int type, struct pt_regs *regs)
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
static int nmi_handle_spurious(unsigned int type, struct pt_regs *regs)
{
	return ptmod_pmi_claim_spurious() ? NMI_HANDLED : NMI_DONE;
}

int __init ptmod_nmi_init(void)
{
	int err = register_nmi_handler(NMI_LOCAL, nmi_handle, 0, "ptmod");

	if (!err)
		err = register_nmi_handler(NMI_UNKNOWN, nmi_handle_spurious, 0, "ptmod");
	if (!err && !ptmod_caps_multi_topa())
		err = register_nmi_handler(NMI_LOCAL, nmi_handle_early, NMI_FLAG_FIRST,
					   "ptmod-early");
	if (err)
		ptmod_nmi_exit();
	return err;
}

void ptmod_nmi_exit(void)
{
	unregister_nmi_handler(NMI_LOCAL, "ptmod-early");
	unregister_nmi_handler(NMI_LOCAL, "ptmod");
	unregister_nmi_handler(NMI_UNKNOWN, "ptmod");
}
