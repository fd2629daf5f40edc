// SPDX-License-Identifier: GPL-2.0
/*
 * What a CPU can do, and the IA32_RTIT_CTL that a configuration stands for.
 *
 * A reserved bit or value in that MSR is a #GP, and the driver writes it unchecked. So every
 * configuration passes ptmod_caps_allow() for each CPU before it gets there: the cores of a hybrid
 * part can differ. This file has no state and takes no lock.
 */
#include <linux/smp.h>
#include <linux/time64.h>
#include <asm/cpufeature.h>
#include <asm/special_insns.h>
#include <asm/tsc.h>

#include "caps.h"
#include "compat.h"
#include "refusal.h"

#define CPUID_PT 0x14
#define CPUID_CRYSTAL 0x15
#define CPUID_1_ECX_VMX BIT(5)
#define VMX_MISC_TRACE_ALLOWED BIT_ULL(14)

enum {
	EAX,
	EBX,
	ECX,
	EDX
};

/* CPUID.(14h,0) */
#define PT_EBX_CR3 BIT(0)
#define PT_EBX_PSB_CYC BIT(1)
#define PT_EBX_RANGES BIT(2)
#define PT_EBX_MTC BIT(3)
#define PT_EBX_PTWRITE BIT(4)
#define PT_EBX_POWER BIT(5)
#define PT_EBX_EVENTS BIT(7)
#define PT_EBX_NO_TNT BIT(8)
#define PT_ECX_TOPA BIT(0)
#define PT_ECX_MULTI_TOPA BIT(1)

/* Always ToPA: single-range output above 4 KiB can hold wrong data (TGL052, ADL037, RPL017). */
#define PT_DEFAULT_CTL (RTIT_CTL_TOPA | RTIT_CTL_TSC_EN | RTIT_CTL_BRANCH_EN)

static const struct {
	u32 option;
	u32 needs; /* in EBX */
	u64 flips; /* in PT_DEFAULT_CTL */
} options[] = {
	{ PTMOD_OPT_MTC, PT_EBX_MTC, RTIT_CTL_MTC_EN },
	{ PTMOD_OPT_CYC, PT_EBX_PSB_CYC, RTIT_CTL_CYCLEACC },
	{ PTMOD_OPT_NO_TSC, 0, RTIT_CTL_TSC_EN },
	{ PTMOD_OPT_NO_RETCOMP, 0, RTIT_CTL_DISRETC },
	/* Broadwell, which has no MTC, faults without BranchEn (erratum BDM106). */
	{ PTMOD_OPT_NO_BRANCH, PT_EBX_MTC, RTIT_CTL_BRANCH_EN },
	{ PTMOD_OPT_PTWRITE, PT_EBX_PTWRITE, RTIT_CTL_PTW_EN },
	{ PTMOD_OPT_PTWRITE_FUP, PT_EBX_PTWRITE, RTIT_CTL_FUP_ON_PTW },
	{ PTMOD_OPT_POWER, PT_EBX_POWER, RTIT_CTL_PWR_EVT_EN },
	{ PTMOD_OPT_EVENTS, PT_EBX_EVENTS, RTIT_CTL_EVENT_EN },
	{ PTMOD_OPT_NO_TNT, PT_EBX_NO_TNT, RTIT_CTL_NOTNT },
	{ PTMOD_OPT_CR3, PT_EBX_CR3, RTIT_CTL_CR3EN },
};

int __init ptmod_caps_check_machine(void)
{
	u64 status;

	if (!boot_cpu_has(X86_FEATURE_INTEL_PT) || cpuid_eax(0) < CPUID_PT) {
		pr_err("this CPU has no Intel Processor Trace%s\n",
		       boot_cpu_has(X86_FEATURE_HYPERVISOR) ? ", or the hypervisor hides it" : "");
		return -ENODEV;
	}
	if (!(cpuid_ecx(CPUID_PT) & PT_ECX_TOPA)) {
		pr_err("this CPU's Intel Processor Trace cannot write to memory through ToPA\n");
		return -ENODEV;
	}
	if (rdmsrq_safe(MSR_CORE_PERF_GLOBAL_STATUS, &status)) {
		pr_err("Intel Processor Trace needs the PMU's interrupt, and there is no PMU\n");
		return -ENODEV;
	}
	return 0;
}

/* CR4.VMXE has to be set before VMXON, so it can be seen without asking the hypervisor. */
bool ptmod_vmx_is_on(void)
{
	return native_read_cr4() & X86_CR4_VMXE;
}

/* Unless IA32_VMX_MISC allows tracing, VMXON clears TraceEn, and a write to CTL is a #GP. */
static bool caps_vmx_stops_trace(void)
{
	u64 misc;

	return cpuid_ecx(1) & CPUID_1_ECX_VMX && !rdmsrq_safe(MSR_IA32_VMX_MISC, &misc) &&
	       !(misc & VMX_MISC_TRACE_ALLOWED);
}

static void caps_read_subleaf(u32 subleaf, u32 *regs)
{
	cpuid_count(CPUID_PT, subleaf, &regs[EAX], &regs[EBX], &regs[ECX], &regs[EDX]);
}

static void caps_read_clocks(struct ptmod_caps *caps)
{
	u32 *crystal = caps->cpuid_15, unused;
	u64 platform;

	if (cpuid_eax(0) >= CPUID_CRYSTAL)
		cpuid(CPUID_CRYSTAL, &crystal[EAX], &crystal[EBX], &crystal[ECX], &unused);
	if (!rdmsrq_safe(MSR_PLATFORM_INFO, &platform))
		caps->max_nonturbo_ratio = (platform >> 8) & 0xff;
}

/* Describe the calling CPU, but for what can change. */
void ptmod_caps_read(struct ptmod_caps *caps)
{
	const struct cpuinfo_x86 *info = &cpu_data(raw_smp_processor_id());
	const u32 *features = caps->cpuid_14[0], *values = caps->cpuid_14[1];

	*caps = (struct ptmod_caps){
		.cpu = raw_smp_processor_id(),
		.family = info->x86,
		.model = info->x86_model,
		.stepping = info->x86_stepping,
		.psb_periods = BIT(0),
	};
	caps_read_clocks(caps);
	caps_read_subleaf(0, caps->cpuid_14[0]);
	if (features[EAX] >= 1)
		caps_read_subleaf(1, caps->cpuid_14[1]);

	for (size_t i = 0; i < ARRAY_SIZE(options); i++) {
		if ((features[EBX] & options[i].needs) == options[i].needs)
			caps->options |= options[i].option;
	}
	if (features[EBX] & PT_EBX_MTC)
		caps->mtc_periods = values[EAX] >> 16;
	if (features[EBX] & PT_EBX_PSB_CYC) {
		caps->cyc_thresholds = values[EBX] & 0xffff;
		caps->psb_periods = values[EBX] >> 16;
	}
	if (features[EBX] & PT_EBX_RANGES)
		caps->nr_ranges = min_t(u32, values[EAX] & 7, PTMOD_MAX_RANGES);
	if (features[ECX] & PT_ECX_MULTI_TOPA)
		caps->flags |= PTMOD_CPU_MULTI_TOPA;
	if (caps_vmx_stops_trace())
		caps->flags |= PTMOD_CPU_NO_TRACE_IN_VMX;
}

static bool caps_takes(u16 values, u8 value)
{
	return value < BITS_PER_TYPE(values) && values & BIT(value);
}

/* Return: the TSC ticks from one MTC to the next, or 0 if the CPU does not tell. */
u64 ptmod_caps_mtc_ticks(const struct ptmod_caps *caps, unsigned int period)
{
	const u32 *crystal = caps->cpuid_15;

	return crystal[EAX] ? DIV_ROUND_UP((u64)crystal[EBX] << period, crystal[EAX]) : 0;
}

/* A timed switch waits for one period, with interrupts off. */
static u16 caps_mtc_periods(const struct ptmod_caps *caps, const struct ptmod_config *config)
{
	u16 periods = caps->mtc_periods;

	for (unsigned int n = 0; ptmod_switches_wait_for_mtc(config) && n < BITS_PER_TYPE(periods);
	     n++) {
		u64 ticks = ptmod_caps_mtc_ticks(caps, n);

		if (!ticks || ticks * NSEC_PER_MSEC > (u64)PTMOD_MAX_SWITCH_NS * tsc_khz)
			periods &= ~BIT(n);
	}
	return periods;
}

/* Return: 0 if a CPU with @caps takes all that @config asks for. */
int ptmod_caps_allow(const struct ptmod_caps *caps, const struct ptmod_config *config,
		     struct ptmod_refusal *refusal)
{
	u16 mtc_periods = caps_mtc_periods(caps, config);
	u32 lacking = config->options & ~caps->options;

	if (lacking)
		return ptmod_refuse(refusal, -EOPNOTSUPP, PTMOD_REASON_OPTION, caps->cpu,
				    BIT(__ffs(lacking)));
	if (config->options & PTMOD_OPT_MTC && !caps_takes(mtc_periods, config->mtc_period))
		return ptmod_refuse(refusal, -EOPNOTSUPP, PTMOD_REASON_MTC_PERIOD, caps->cpu,
				    mtc_periods);
	if (config->options & PTMOD_OPT_CYC &&
	    !caps_takes(caps->cyc_thresholds, config->cyc_threshold))
		return ptmod_refuse(refusal, -EOPNOTSUPP, PTMOD_REASON_CYC_THRESHOLD, caps->cpu,
				    caps->cyc_thresholds);
	if (!caps_takes(caps->psb_periods, config->psb_period))
		return ptmod_refuse(refusal, -EOPNOTSUPP, PTMOD_REASON_PSB_PERIOD, caps->cpu,
				    caps->psb_periods);
	return 0;
}

u64 ptmod_caps_ctl(const struct ptmod_config *config)
{
	u64 ctl = PT_DEFAULT_CTL;

	for (size_t i = 0; i < ARRAY_SIZE(options); i++) {
		if (config->options & options[i].option)
			ctl ^= options[i].flips;
	}
	if (config->flags & PTMOD_F_USER)
		ctl |= RTIT_CTL_USR;
	if (config->flags & PTMOD_F_KERNEL)
		ctl |= RTIT_CTL_OS;
	if (config->options & PTMOD_OPT_MTC)
		ctl |= (u64)config->mtc_period << RTIT_CTL_MTC_RANGE_OFFSET;
	if (config->options & PTMOD_OPT_CYC)
		ctl |= (u64)config->cyc_threshold << RTIT_CTL_CYC_THRESH_OFFSET;
	return ctl | (u64)config->psb_period << RTIT_CTL_PSB_FREQ_OFFSET;
}
