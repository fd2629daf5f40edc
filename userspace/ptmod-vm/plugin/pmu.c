// SPDX-License-Identifier: GPL-2.0
/*
 * The PMI, and enough of the performance counters that perf's handler shares it as on silicon.
 * Every event counts retired instructions. That slows the machine, so a count of cycles that is far
 * from its overflow, as the NMI watchdog's always is, goes by the clock instead.
 */
#include "model.h"

#define APIC_BASE 0xfee00000
#define APIC_ID (APIC_BASE + 0x20)
#define APIC_LVTPC (APIC_BASE + 0x340)
#define LVT_MASKED BIT(16)
#define LVT_MESSAGE BITS(10, 0)
#define MESSAGE_NMI 0x400

#define COUNTER_MASK BITS(47, 0)
#define SELECT_EVENT BITS(15, 0)
#define EVENT_CYCLES 0x3c
#define FIXED_CYCLES (PMU_COUNTERS + 1)
#define SELECT_USER BIT(16)
#define SELECT_OS BIT(17)
#define SELECT_INTERRUPT BIT(20)
#define SELECT_ENABLE BIT(22)
#define FIXED_OS BIT(0)
#define FIXED_USER BIT(1)
#define FIXED_INTERRUPT BIT(3)
#define RDPMC_FIXED BIT(30)

/* A skid in bytes also ends after this many blocks for each byte, in case few packets follow. */
#define SKID_BLOCKS_PER_BYTE 8
#define LONGEST_REPEAT_DELAY 2000
/* Long enough for the PMI's handler to have returned. */
#define STRAY_NMI_DELAY 20000

static void interrupt_self(struct cpu *cpu, uint32_t message)
{
	uint32_t id = 0;

	physical_read(cpu, APIC_ID, &id, sizeof(id));
	physical_write(cpu, APIC_BASE | id >> 24 << 12, &message, sizeof(message));
}

/* About a timer tick. A host that holds the machine up for longer must not look like a lock-up. */
#define LONGEST_TIME_STEP BIT(24)

/* Delivery masks the LVT entry; a PMI that finds it masked is dropped. */
static void signal_apic(struct cpu *cpu)
{
	uint32_t entry = LVT_MASKED, masked;

	physical_read(cpu, APIC_LVTPC, &entry, sizeof(entry));
	if (entry & LVT_MASKED)
		return;
	masked = entry | LVT_MASKED;
	physical_write(cpu, APIC_LVTPC, &masked, sizeof(masked));
	interrupt_self(cpu, entry & LVT_MESSAGE);
}

void pmi_deliver(struct cpu *cpu)
{
	struct pmu *pmu = &cpu->pmu;

	pmu->pmi_blocks = 0;
	if (pmu->stray) {
		pmu->stray = false;
		cpu->counts[COUNT_STRAY_NMIS]++;
		interrupt_self(cpu, MESSAGE_NMI);
		return;
	}
	pmu->status |= GLOBAL_STATUS_TOPA;
	cpu->counts[COUNT_PMIS]++;
	signal_apic(cpu);
	pmu->repeated = !pmu->repeated && tracing(cpu) && happens(cpu, SW_DOUBLE_PMI);
	if (pmu->repeated) {
		pmu->pmi_blocks = 1 + random_below(cpu, LONGEST_REPEAT_DELAY);
		pmu->pmi_bytes = UINT64_MAX;
	} else if (happens(cpu, SW_STRAY_NMI)) {
		pmu->stray = true;
		pmu->pmi_blocks = STRAY_NMI_DELAY;
		pmu->pmi_bytes = UINT64_MAX;
	}
}

/* A region with INT is full. A PMI that is already on its way stands for this one too. */
void pmi_raise(struct cpu *cpu)
{
	struct pmu *pmu = &cpu->pmu;
	unsigned int skid = switches[SW_SKID] ? random_below(cpu, switches[SW_SKID]) : 0;

	if (!(cpu->msr.ctl & CTL_PRESERVE) && happens(cpu, SW_LOST_PMI)) {
		pmu->status |= GLOBAL_STATUS_TOPA;
		cpu->counts[COUNT_LOST_PMIS]++;
		return;
	}
	if (pmu->pmi_blocks && !pmu->repeated && !pmu->stray)
		return;
	/* With one entry nothing follows the region, so a longer skid would lose trace. */
	if (single_entry(cpu) && !switches[SW_LOST_PMI])
		skid %= EARLY_PMI_BYTES / 4;
	pmu->repeated = false;
	pmu->stray = false;
	pmu->pmi_blocks = 1 + skid * SKID_BLOCKS_PER_BYTE;
	pmu->pmi_bytes = cpu->counts[COUNT_BYTES] + skid;
	cpu->gate->open = true;
}

void pmi_advance(struct cpu *cpu)
{
	if (cpu->pmu.pmi_blocks == 1 || cpu->counts[COUNT_BYTES] >= cpu->pmu.pmi_bytes)
		pmi_deliver(cpu);
	else
		cpu->pmu.pmi_blocks--;
}

/* Clearing TraceEn can lose a PMI that is on its way, or let it arrive long after. */
void pmi_trace_stopped(struct cpu *cpu)
{
	if (!cpu->pmu.pmi_blocks || cpu->pmu.stray)
		return;
	if (cpu->pmu.repeated) {
		cpu->pmu.pmi_blocks = switches[SW_LATE_PMI] ? cpu->pmu.pmi_blocks : 0;
	} else if (switches[SW_LOST_PMI]) {
		cpu->pmu.pmi_blocks = 0;
		cpu->counts[COUNT_LOST_PMIS]++;
	} else if (!happens(cpu, SW_LATE_PMI)) {
		cpu->pmu.pmi_blocks = 1;
	}
}

/* A counter's bit in the global MSRs. */
static uint64_t global_bit(unsigned int counter)
{
	return BIT(counter < PMU_COUNTERS ? counter : 32 + counter - PMU_COUNTERS);
}

/* A counter's controls, in the form of an event select register. */
static uint64_t controls(const struct pmu *pmu, unsigned int counter)
{
	uint64_t fixed;

	if (counter < PMU_COUNTERS)
		return pmu->select[counter];
	fixed = pmu->fixed_ctrl >> 4 * (counter - PMU_COUNTERS);
	return SELECT_ENABLE | (counter == FIXED_CYCLES ? EVENT_CYCLES : 0) |
	       (fixed & FIXED_OS ? SELECT_OS : 0) | (fixed & FIXED_USER ? SELECT_USER : 0) |
	       (fixed & FIXED_INTERRUPT ? SELECT_INTERRUPT : 0);
}

static void find_running(struct pmu *pmu)
{
	pmu->running[0] = 0;
	pmu->running[1] = 0;
	pmu->timed = 0;
	for (unsigned int i = 0; i < ARRAY_SIZE(pmu->count); i++) {
		uint64_t select = controls(pmu, i);

		if (!(pmu->global_ctrl & global_bit(i)) || !(select & SELECT_ENABLE) ||
		    !(select & (SELECT_OS | SELECT_USER)))
			continue;
		if ((select & SELECT_EVENT) == EVENT_CYCLES &&
		    COUNTER_MASK - pmu->count[i] > LONGEST_TIME_STEP) {
			pmu->timed |= BIT(i);
			continue;
		}
		pmu->running[0] |= select & SELECT_OS ? BIT(i) : 0;
		pmu->running[1] |= select & SELECT_USER ? BIT(i) : 0;
	}
}

static void advance(struct cpu *cpu, unsigned int counters, uint64_t amount)
{
	struct pmu *pmu = &cpu->pmu;

	for (unsigned int left = counters; left; left &= left - 1) {
		unsigned int i = __builtin_ctz(left);

		pmu->count[i] += amount;
		if (pmu->count[i] <= COUNTER_MASK)
			continue;
		pmu->count[i] &= COUNTER_MASK;
		pmu->status |= global_bit(i);
		if (controls(pmu, i) & SELECT_INTERRUPT)
			signal_apic(cpu);
	}
}

void pmu_count(struct cpu *cpu, unsigned int instructions)
{
	advance(cpu, cpu->pmu.running[cpu->context.cpl > 0], instructions);
}

/* Called when the TSC is read, which the kernel does at each tick. */
void pmu_pass_time(struct cpu *cpu, uint64_t tsc)
{
	advance(cpu, cpu->pmu.timed, MIN(tsc - cpu->pmu.timed_until, LONGEST_TIME_STEP));
	cpu->pmu.timed_until = tsc;
}

static uint64_t *find_register(struct pmu *pmu, uint32_t msr)
{
	switch (msr) {
	case MSR_PMC0 ... MSR_PMC0 + PMU_COUNTERS - 1:
		return &pmu->count[msr - MSR_PMC0];
	case MSR_FIXED_COUNTER0 ... MSR_FIXED_COUNTER0 + PMU_FIXED - 1:
		return &pmu->count[PMU_COUNTERS + msr - MSR_FIXED_COUNTER0];
	case MSR_EVENT_SELECT0 ... MSR_EVENT_SELECT0 + PMU_COUNTERS - 1:
		return &pmu->select[msr - MSR_EVENT_SELECT0];
	case MSR_FIXED_CTRL:
		return &pmu->fixed_ctrl;
	case MSR_GLOBAL_CTRL:
		return &pmu->global_ctrl;
	case MSR_GLOBAL_STATUS:
		return &pmu->status;
	default:
		return NULL;
	}
}

bool pmu_read(struct cpu *cpu, uint32_t msr, uint64_t *value)
{
	const uint64_t *reg = find_register(&cpu->pmu, msr);

	if (reg)
		*value = *reg;
	return reg;
}

bool pmu_write(struct cpu *cpu, uint32_t msr, uint64_t value)
{
	struct pmu *pmu = &cpu->pmu;
	uint64_t *reg = find_register(pmu, msr);

	if (msr == MSR_GLOBAL_STATUS_RESET)
		pmu->status &= ~value;
	else if (msr == MSR_GLOBAL_STATUS_SET)
		pmu->status |= value;
	else if (!reg || msr == MSR_GLOBAL_STATUS)
		return false;
	else if (msr < MSR_PMC0 + PMU_COUNTERS)
		*reg = (int64_t)(int32_t)value & COUNTER_MASK;
	else if (msr >= MSR_FIXED_COUNTER0 && msr < MSR_FIXED_CTRL)
		*reg = value & COUNTER_MASK;
	else
		*reg = value;
	find_running(pmu);
	return true;
}

uint64_t pmu_rdpmc(struct cpu *cpu, uint32_t index)
{
	unsigned int counter = (index & 0xff) + (index & RDPMC_FIXED ? PMU_COUNTERS : 0);

	return counter < ARRAY_SIZE(cpu->pmu.count) ? cpu->pmu.count[counter] : 0;
}
