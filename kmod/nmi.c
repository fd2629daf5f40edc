// SPDX-License-Identifier: GPL-2.0
/*
 * Handles the ToPA interrupt. It is an NMI, shared with the performance counters, so the handlers
 * take no lock and reach the ring only through ptmod_span_interrupt().
 *
 * perf's handler runs before ours and, while it has any event, acknowledges every status bit. So
 * the status bit only decides who claims the NMI; the work follows from the output position.
 */
#include <asm/nmi.h>

#include "nmi.h"
#include "pmi.h"
#include "ring.h"
#include "span.h"

static int nmi_handle_first(unsigned int type, struct pt_regs *regs)
{
	struct ptmod_ring *ring = __this_cpu_read(ptmod_cpu_ring);

	ptmod_pmi_note_source();
	/*
	 * A single-entry CPU has a few hundred bytes left at its PMI. If the kernel is traced, the
	 * other handlers could use them up, so move to the next region before they run.
	 */
	if (ring && ring->topa.single && ring->ctl & RTIT_CTL_OS)
		ptmod_span_interrupt(ring);
	return NMI_DONE;
}

static int nmi_handle(unsigned int type, struct pt_regs *regs)
{
	struct ptmod_ring *ring = __this_cpu_read(ptmod_cpu_ring);
	/* Acknowledge first: a PMI that is dropped until then has its work done below. */
	bool claimed = ptmod_pmi_claim();

	if (ring)
		ptmod_span_interrupt(ring);
	return claimed ? NMI_HANDLED : NMI_DONE;
}

/* This runs only if nobody has claimed the NMI. */
static int nmi_handle_unknown(unsigned int type, struct pt_regs *regs)
{
	return ptmod_pmi_claim_late() ? NMI_HANDLED : NMI_DONE;
}

int __init ptmod_nmi_init(void)
{
	int err = register_nmi_handler(NMI_LOCAL, nmi_handle_first, NMI_FLAG_FIRST, "ptmod-first");

	if (!err)
		err = register_nmi_handler(NMI_LOCAL, nmi_handle, 0, "ptmod");
	if (!err)
		err = register_nmi_handler(NMI_UNKNOWN, nmi_handle_unknown, 0, "ptmod");
	if (err)
		ptmod_nmi_exit();
	return err;
}

void ptmod_nmi_exit(void)
{
	unregister_nmi_handler(NMI_LOCAL, "ptmod-first");
	unregister_nmi_handler(NMI_LOCAL, "ptmod");
	unregister_nmi_handler(NMI_UNKNOWN, "ptmod");
}
