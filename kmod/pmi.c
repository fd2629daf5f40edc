// SPDX-License-Identifier: GPL-2.0
/*
 * Acknowledges the ToPA interrupt (PMI), and tells it from other NMIs. The handlers are in nmi.c.
 *
 * The status bit is no proof either way: it stays set when a PMI is lost, and may be cleared while
 * one is on its way. But the APIC masks LVTPC whenever it delivers a PMI, and at no other NMI. So
 * the entry is kept unmasked, and an NMI that finds it so is never claimed.
 *
 * The state is per CPU, and is touched only there, with interrupts off or in an NMI.
 */
#include <linux/hardirq.h>
#include <linux/jiffies.h>
#include <asm/apic.h>
#include <asm/perf_event.h>

#include "compat.h"
#include "pmi.h"

/* A PMI can arrive after its cause was dealt with, and can arrive twice. */
#define PMI_MAX_LATE 2
#define PMI_MAX_DELAY HZ

struct pmi {
	bool taken; /* the status bit is the driver's, and not perf's */
	bool from_pmu; /* the present NMI came through LVTPC */
	unsigned int late_left;
	unsigned long late_until;
};

static DEFINE_PER_CPU(struct pmi, pmis);

/* apic_read() and apic_write() are not available to modules. */
static bool pmi_is_masked(void)
{
	return apic->read(APIC_LVTPC) & APIC_LVT_MASKED;
}

static void pmi_unmask(void)
{
	apic->write(APIC_LVTPC, APIC_DM_NMI);
}

static void pmi_clear_status(void)
{
	ptmod_wrmsr(MSR_CORE_PERF_GLOBAL_OVF_CTRL, GLOBAL_STATUS_TRACE_TOPAPMI);
}

/* Outside an NMI. A blind write could unmask the entry for a PMI that is just being delivered. */
static void pmi_reset(void)
{
	pmi_clear_status();
	if (pmi_is_masked())
		pmi_unmask();
}

static bool pmi_may_be_late(const struct pmi *pmi)
{
	return pmi->late_left && time_before_eq(jiffies, pmi->late_until);
}

/* The driver gets this CPU's hardware. */
void ptmod_pmi_take(void)
{
	pmi_reset();
	__this_cpu_write(pmis.taken, true);
}

void ptmod_pmi_leave(void)
{
	__this_cpu_write(pmis.taken, false);
	pmi_reset();
}

/*
 * Output has passed an INT entry, and TraceEn is clear. Outside an NMI, the PMI is late or lost:
 * left set, the status bit would make perf's handler claim the next NMI of any kind.
 */
void ptmod_pmi_settle(void)
{
	__this_cpu_write(pmis.late_until, jiffies + PMI_MAX_DELAY);
	__this_cpu_write(pmis.late_left, PMI_MAX_LATE);
	barrier();
	if (!in_nmi())
		pmi_reset();
}

/* Before perf's handler, which unmasks the entry at every NMI. */
void ptmod_pmi_note_source(void)
{
	struct pmi *pmi = this_cpu_ptr(&pmis);

	pmi->from_pmu = (pmi->taken || pmi_may_be_late(pmi)) && pmi_is_masked();
}

/* Return: whether there is a PMI that perf's handler has not acknowledged. Now it is. */
bool ptmod_pmi_claim(void)
{
	struct pmi *pmi = this_cpu_ptr(&pmis);

	/* One that comes during another NMI is left as it is, for the NMI that follows. */
	if (!pmi->taken || !pmi->from_pmu ||
	    !(ptmod_rdmsr(MSR_CORE_PERF_GLOBAL_STATUS) & GLOBAL_STATUS_TRACE_TOPAPMI))
		return false;
	pmi_clear_status();
	pmi_unmask();
	return true;
}

/* Return: whether an NMI that nobody has claimed is a PMI whose work is done already. */
bool ptmod_pmi_claim_late(void)
{
	struct pmi *pmi = this_cpu_ptr(&pmis);

	if (!pmi->from_pmu || !pmi_may_be_late(pmi))
		return false;
	pmi->late_left--;
	pmi_clear_status();
	pmi_unmask();
	return true;
}
