// SPDX-License-Identifier: GPL-2.0
/* The RTIT MSRs, and the rules under which an access to them faults. */
#include <inttypes.h>

#include "model.h"

#define STATUS_READ_ONLY (STATUS_FILTER_EN | STATUS_CONTEXT_EN | STATUS_TRIGGER_EN)
#define VMX_MISC_PT BIT(14)

bool msr_is_pt(uint32_t msr)
{
	return msr == MSR_OUTPUT_BASE || msr == MSR_OUTPUT_MASK ||
	       (msr >= MSR_CTL && msr <= MSR_CR3_MATCH) ||
	       (msr >= MSR_ADDR0_A && msr < MSR_ADDR0_A + 2 * MAX_RANGES);
}

/* NULL if this CPU lacks the register. */
static uint64_t *find_register(struct cpu *cpu, uint32_t msr)
{
	if (!cpu->can->features)
		return NULL;
	switch (msr) {
	case MSR_OUTPUT_BASE:
		return &cpu->msr.output_base;
	case MSR_OUTPUT_MASK:
		return &cpu->msr.output_mask;
	case MSR_CTL:
		return &cpu->msr.ctl;
	case MSR_STATUS:
		return &cpu->msr.status;
	case MSR_CR3_MATCH:
		return cpu->can->features & CAN_CR3_FILTER ? &cpu->msr.cr3_match : NULL;
	default:
		msr -= MSR_ADDR0_A;
		return msr < 2U * cpu->can->ranges ? &cpu->msr.address[msr] : NULL;
	}
}

static uint64_t writable_controls(const struct capabilities *can)
{
	static const struct {
		uint64_t feature, bits;
	} optional[] = {
		{ CAN_CR3_FILTER, CTL_CR3_FILTER },
		{ CAN_PSB_CYC, CTL_CYC_EN | CTL_CYC_THRESH | CTL_PSB_FREQ },
		{ CAN_MTC, CTL_MTC_EN | CTL_MTC_FREQ },
		{ CAN_PTWRITE, CTL_PTW_EN | CTL_FUP_ON_PTW },
		{ CAN_POWER, CTL_POWER_EN },
		{ CAN_PRESERVE, CTL_PRESERVE },
	};
	uint64_t bits = CTL_TRACE_EN | CTL_OS | CTL_USER | CTL_TOPA | CTL_TSC_EN | CTL_DIS_RETC |
			CTL_BRANCH_EN;

	for (size_t i = 0; i < ARRAY_SIZE(optional); i++)
		bits |= can->features & optional[i].feature ? optional[i].bits : 0;
	for (unsigned int n = 0; n < can->ranges; n++)
		bits |= CTL_RANGE(n);
	return bits;
}

static bool offered(uint16_t bitmap, uint64_t value)
{
	return !value || bitmap & BIT(value);
}

static const char *control_fault(const struct cpu *cpu, uint64_t value)
{
	const struct capabilities *can = cpu->can;

	if (switches[SW_VMXON] && !profile->traces_in_vmx)
		return "ctl-in-vmx";
	if (tracing(cpu) && value & CTL_TRACE_EN && value != cpu->msr.ctl)
		return "ctl-changed-while-tracing";
	if (value & ~writable_controls(can))
		return "ctl-reserved";
	if (!offered(can->mtc_periods, FIELD(value, CTL_MTC_FREQ)) ||
	    !offered(can->cyc_thresholds, FIELD(value, CTL_CYC_THRESH)) ||
	    !offered(can->psb_periods, FIELD(value, CTL_PSB_FREQ)))
		return "ctl-period";
	for (unsigned int n = 0; n < can->ranges; n++) {
		if (FIELD(value, CTL_RANGE(n)) > RANGE_STOP)
			return "ctl-range";
	}
	if (!(value & CTL_TRACE_EN))
		return NULL;
	if (!(value & CTL_TOPA) && !(can->outputs & CAN_SINGLE_RANGE))
		return "ctl-single-range";
	if (!(value & CTL_BRANCH_EN) && !(can->features & CAN_MTC))
		return "ctl-no-branches";
	return NULL;
}

static uint64_t writable_status(const struct capabilities *can)
{
	return STATUS_ERROR | STATUS_STOPPED |
	       (can->features & CAN_PSB_CYC ? STATUS_BYTE_COUNT : 0) |
	       (can->features & CAN_PRESERVE ? STATUS_PEND_PSB | STATUS_PEND_PMI : 0);
}

static const char *write_fault(struct cpu *cpu, uint32_t msr, uint64_t value)
{
	if (!find_register(cpu, msr))
		return "no-such-msr";
	if (msr == MSR_CTL)
		return control_fault(cpu, value);
	if (tracing(cpu))
		return "write-while-tracing";
	switch (msr) {
	case MSR_STATUS:
		return value & ~(writable_status(cpu->can) | STATUS_READ_ONLY) ? "status-reserved" :
										 NULL;
	case MSR_OUTPUT_BASE:
		return value & ~BITS(PHYSICAL_BITS - 1, 7) ? "base-reserved" : NULL;
	case MSR_OUTPUT_MASK:
		return NULL;
	case MSR_CR3_MATCH:
		return value & BITS(4, 0) ? "cr3-reserved" : NULL;
	default:
		return (uint64_t)((int64_t)(value << 16) >> 16) != value ? "not-canonical" : NULL;
	}
}

/* This is no violation: KVM probes for registers so, and the kernel warns of unguarded reads. */
bool msr_read_faults(struct cpu *cpu, uint32_t msr)
{
	return msr_is_pt(msr) && !find_register(cpu, msr);
}

bool msr_write_faults(struct cpu *cpu, uint32_t msr, uint64_t value)
{
	const char *rule;

	if (!msr_is_pt(msr))
		return false;
	rule = write_fault(cpu, msr, value);
	if (rule)
		violation(cpu, rule, "WRMSR %#x, %#" PRIx64 " (CTL is %#" PRIx64 ")", msr, value,
			  cpu->msr.ctl);
	return rule;
}

static uint64_t read_status(const struct cpu *cpu)
{
	uint64_t status = cpu->msr.status;

	if (tracing(cpu) && switches[SW_HOLD])
		return cpu->status_at_enable | STATUS_TRIGGER_EN;
	if (trigger_en(cpu))
		status |= STATUS_TRIGGER_EN;
	if (cpu->trace.context_en)
		status |= STATUS_CONTEXT_EN;
	if (cpu->trace.filter_en && cpu->can->features & CAN_IP_FILTER)
		status |= STATUS_FILTER_EN;
	return status;
}

/* Returns false if QEMU's answer stands. */
bool msr_read(struct cpu *cpu, uint32_t msr, uint64_t *value)
{
	if (msr == MSR_TSC)
		*value = clock_tsc();
	else if (msr == MSR_PLATFORM_INFO)
		*value = BASE_RATIO << 8;
	else if (msr == MSR_ARCH_CAPABILITIES)
		*value = profile->arch_capabilities;
	else if (msr == MSR_VMX_MISC)
		*value = profile->traces_in_vmx ? VMX_MISC_PT : 0;
	else if (msr == MSR_STATUS)
		*value = read_status(cpu);
	else if (msr == MSR_OUTPUT_MASK)
		*value = cpu->msr.output_mask | BITS(6, 0);
	else if (msr_is_pt(msr))
		*value = *find_register(cpu, msr);
	else
		return pmu_read(cpu, msr, value);
	return true;
}

static void write_control(struct cpu *cpu, uint64_t value, uint64_t ip, uint64_t next_ip)
{
	bool was_tracing = tracing(cpu);

	if (was_tracing && !(value & CTL_TRACE_EN))
		trace_stop(cpu, ip);
	cpu->msr.ctl = value;
	if (!was_tracing && tracing(cpu)) {
		cpu->status_at_enable = cpu->msr.status;
		trace_start(cpu, ip, next_ip);
	}
}

/* The write must have passed msr_write_faults(). */
void msr_write(struct cpu *cpu, uint32_t msr, uint64_t value, uint64_t ip, uint64_t next_ip)
{
	if (msr == MSR_CTL)
		write_control(cpu, value, ip, next_ip);
	else if (msr == MSR_STATUS)
		cpu->msr.status = value & ~STATUS_READ_ONLY;
	else if (msr_is_pt(msr))
		*find_register(cpu, msr) = value;
	else
		pmu_write(cpu, msr, value);
}

/* The memory that a CPU still writes to now belongs to someone else. */
void msr_expect_idle(const char *rule)
{
	for (unsigned int i = 0; i < cpu_count; i++) {
		if (tracing(&cpus[i]))
			violation(&cpus[i], rule, "CTL is %#" PRIx64, cpus[i].msr.ctl);
	}
}

/* Suspend, reset or power-off. No other CPU is running. */
void msr_power_loss(void)
{
	msr_expect_idle("tracing-at-reset");
	for (unsigned int i = 0; i < cpu_count; i++) {
		struct cpu *cpu = &cpus[i];

		cpu->msr = (struct msrs){ 0 };
		cpu->trace = (struct trace){ 0 };
		cpu->packets = (struct packets){ 0 };
		cpu->pmu = (struct pmu){ 0 };
		cpu->flow = (struct flow){ 0 };
		cpu->svm.vmcb = 0;
		/* Or the next enable would write them to pages that are long since freed. */
		cpu->output.held->len = 0;
	}
}
