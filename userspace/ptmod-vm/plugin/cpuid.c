// SPDX-License-Identifier: GPL-2.0
/* What the model adds to QEMU's CPUID. */
#include "model.h"

enum {
	EAX,
	EBX,
	ECX,
	EDX
};

#define LEAF7_EBX_PT BIT(25)
#define LEAF7_EDX_HYBRID BIT(15)
#define LEAF7_EDX_SPEC_CTRL BIT(26)
#define LEAF7_EDX_ARCH_CAPABILITIES BIT(29)
#define COUNTER_BITS 48

static void set(uint32_t *out, uint32_t eax, uint32_t ebx, uint32_t ecx, uint32_t edx)
{
	out[EAX] = eax;
	out[EBX] = ebx;
	out[ECX] = ecx;
	out[EDX] = edx;
}

static void pt_leaf(const struct capabilities *can, uint32_t subleaf, uint32_t *out)
{
	if (subleaf == 0)
		set(out, can->ranges ? 1 : 0, can->features, can->outputs, 0);
	else if (subleaf == 1)
		set(out, (uint32_t)can->mtc_periods << 16 | can->ranges,
		    (uint32_t)can->psb_periods << 16 | can->cyc_thresholds, 0, 0);
	else
		set(out, 0, 0, 0, 0);
}

void cpuid_patch(const struct cpu *cpu, uint32_t leaf, uint32_t subleaf, uint32_t *out)
{
	switch (leaf) {
	case 0x7:
		if (subleaf == 0 && cpu->can->features)
			out[EBX] |= LEAF7_EBX_PT;
		if (subleaf == 0 && cpu->can->core_type)
			out[EDX] |= LEAF7_EDX_HYBRID;
		if (subleaf == 0 && profile->arch_capabilities)
			out[EDX] |= LEAF7_EDX_SPEC_CTRL | LEAF7_EDX_ARCH_CAPABILITIES;
		break;
	case 0xa:
		if (profile->pmu_version)
			set(out,
			    7 << 24 | COUNTER_BITS << 16 | PMU_COUNTERS << 8 | profile->pmu_version,
			    0, 0, COUNTER_BITS << 5 | PMU_FIXED);
		break;
	case 0x14:
		pt_leaf(cpu->can, subleaf, out);
		break;
	case 0x15:
		if (profile->has_crystal)
			set(out, 2, 2 * TSC_PER_CRYSTAL, CRYSTAL_HZ, 0);
		break;
	case 0x16:
		if (profile->has_crystal)
			set(out, BASE_RATIO * 100, CORE_RATIO * 100, 100, 0);
		break;
	case 0x1a:
		if (cpu->can->core_type)
			set(out, (uint32_t)cpu->can->core_type << 24 | 1, 0, 0, 0);
		break;
	default:
		break;
	}
}
