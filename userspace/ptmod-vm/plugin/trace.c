// SPDX-License-Identifier: GPL-2.0
/* The enables, and which packets each change of flow sends. */
#include "model.h"

#define CR3_ADDRESS BITS(51, 12)
#define CR3_PAE_ADDRESS BITS(51, 5)
#define MODE_TSX_OUTSIDE 0x20
#define PSB_PERIOD_WITHOUT_CONTROL 4096
#define BLOCKS_PER_TICK 32

static bool in_range(const struct cpu *cpu, enum range_use use, uint64_t ip, bool otherwise)
{
	if (!(cpu->msr.ctl & CTL_RANGES))
		return otherwise;
	for (size_t n = 0; n < cpu->can->ranges; n++) {
		if (FIELD(cpu->msr.ctl, CTL_RANGE(n)) != use)
			continue;
		if (ip >= cpu->msr.address[2 * n] && ip <= cpu->msr.address[2 * n + 1])
			return true;
		otherwise = false;
	}
	return otherwise;
}

/* Long mode keeps the PCID in CR3's low bits; PAE paging keeps address bits there. */
static uint64_t cr3_address(const struct context *context)
{
	bool may_be_pae = context->guest && context->mode != MODE_64;

	return context->cr3 & (may_be_pae ? CR3_PAE_ADDRESS : CR3_ADDRESS);
}

static bool context_enabled(const struct cpu *cpu)
{
	if (!(cpu->msr.ctl & (cpu->context.cpl ? CTL_USER : CTL_OS)))
		return false;
	return !(cpu->msr.ctl & CTL_CR3_FILTER) || cr3_address(&cpu->context) == cpu->msr.cr3_match;
}

/* Sets the enables for the target of a branch. Returns whether it lies in a TraceStop range. */
static bool update_enables(struct cpu *cpu, uint64_t ip)
{
	struct trace *trace = &cpu->trace;
	bool stop;

	trace->context_en = context_enabled(cpu);
	stop = trace->context_en && in_range(cpu, RANGE_STOP, ip, false);
	if (trace->context_en)
		trace->filter_en = !stop && in_range(cpu, RANGE_FILTER, ip, true);
	trace->packet_en = trace->context_en && trace->filter_en && cpu->msr.ctl & CTL_BRANCH_EN;
	if (!trace->packet_en)
		trace->return_count = 0;
	return stop;
}

static void stop_here(struct cpu *cpu)
{
	packet_put(cpu, PKT_STOP, 0, 0);
	cpu->msr.status |= STATUS_STOPPED;
}

static void report_cr3(struct cpu *cpu, bool always)
{
	uint64_t payload = cr3_address(&cpu->context) >> 4 | cpu->context.guest;

	if (!cpu->trace.context_en || !(cpu->msr.ctl & CTL_OS))
		return;
	if (always || payload != cpu->trace.reported_cr3)
		packet_timed(cpu, PKT_PIP, payload, 6);
	cpu->trace.reported_cr3 = payload;
}

static void report_mode(struct cpu *cpu)
{
	if (cpu->context.mode == cpu->trace.reported_mode)
		return;
	packet_timed(cpu, PKT_MODE, cpu->context.mode, 1);
	if (!cpu->packets.overflow)
		cpu->trace.reported_mode = cpu->context.mode;
}

static void send_psb(struct cpu *cpu, uint64_t ip, bool with_ip)
{
	struct trace *trace = &cpu->trace;

	packet_psb(cpu);
	trace->psb_due = false;
	trace->return_count = 0;
	trace->reported_mode = MODE_UNKNOWN;
	cpu->msr.status &= ~STATUS_PEND_PSB;
	if (trace->context_en && cpu->msr.ctl & CTL_BRANCH_EN)
		packet_put(cpu, PKT_MODE, MODE_TSX_OUTSIDE, 1);
	if (with_ip) {
		report_mode(cpu);
		packet_ip(cpu, PKT_FUP, ip);
	}
	report_cr3(cpu, true);
	if (cpu->svm.vmcb)
		packet_put(cpu, PKT_VMCS, cpu->svm.vmcb >> 12, 5);
	timing_report(cpu);
	packet_put(cpu, PKT_PSBEND, 0, 0);
}

/* Under erratum BDM70 it has a FUP although packets were off. Silicon sends the next IP whole. */
static void send_psb_before_enable(struct cpu *cpu, uint64_t ip)
{
	send_psb(cpu, ip, cpu->trace.packet_en && switches[SW_BDM70]);
	cpu->packets.last_ip_lost = true;
}

/* The oldest CPUs, which cannot set the PSB period, send a PSB+ before every TIP.PGE. */
static void send_enable(struct cpu *cpu, uint64_t ip)
{
	if (!(cpu->can->features & CAN_PSB_CYC) && cpu->trace.reported_mode != MODE_UNKNOWN)
		send_psb_before_enable(cpu, ip);
	report_mode(cpu);
	packet_ip(cpu, PKT_TIP_PGE, ip);
}

static void send_disable(struct cpu *cpu, uint64_t ip, bool with_ip)
{
	if (with_ip)
		packet_ip(cpu, PKT_TIP_PGD, ip);
	else
		packet_timed(cpu, PKT_TIP_PGD, 0, 0);
}

void trace_start(struct cpu *cpu, uint64_t wrmsr_ip, uint64_t next_ip)
{
	struct trace *trace = &cpu->trace;
	uint64_t status = cpu->msr.status;
	bool preserve = cpu->msr.ctl & CTL_PRESERVE, stop;

	*trace = (struct trace){ .reported_mode = MODE_UNKNOWN };
	trace->reported_cr3 = cr3_address(&cpu->context) >> 4;
	cpu->packets.since_psb = FIELD(status, STATUS_BYTE_COUNT);
	output_start(cpu);
	if (preserve && status & STATUS_PEND_PMI)
		pmi_raise(cpu);
	if (!trigger_en(cpu))
		return;
	timing_start(cpu);
	stop = update_enables(cpu, next_ip);
	if (!cpu->packets.since_psb || (preserve && status & STATUS_PEND_PSB))
		send_psb_before_enable(cpu, wrmsr_ip);
	else
		timing_report(cpu);
	if (trace->packet_en) {
		report_mode(cpu);
		packet_ip(cpu, PKT_TIP_PGE, next_ip);
	}
	if (stop)
		stop_here(cpu);
}

static void end_overflow(struct cpu *cpu, uint64_t ip)
{
	struct trace *trace = &cpu->trace;

	packet_overflow(cpu);
	trace->return_count = 0;
	trace->reported_cr3 = 0;
	/* Without a PSB+, nothing repeats what the lost packets said of the mode or a guest. */
	if (happens(cpu, SW_OVERFLOW_PSB))
		trace->psb_due = true;
	if (trace->packet_en && !happens(cpu, SW_SKD010))
		packet_ip(cpu, PKT_FUP, ip);
}

void trace_stop(struct cpu *cpu, uint64_t ip)
{
	if (cpu->packets.overflow)
		end_overflow(cpu, ip);
	if (trigger_en(cpu))
		timing_tick(cpu);
	if (cpu->trace.packet_en) {
		packet_ip(cpu, PKT_FUP, ip);
		send_disable(cpu, 0, false);
	}
	packet_flush(cpu);
	cpu->trace.packet_en = false;
	/* One that began among these last packets must not lose them silently. */
	if (cpu->packets.overflow)
		end_overflow(cpu, ip);
	cpu->packets.overflow = 0;
	cpu->trace.context_en = false;
	output_stop(cpu);
	if (cpu->can->features & CAN_PSB_CYC)
		cpu->msr.status = (cpu->msr.status & ~STATUS_BYTE_COUNT) |
				  (cpu->packets.since_psb << 32 & STATUS_BYTE_COUNT);
	pmi_trace_stopped(cpu);
}

/* Returns whether the branch stays inside the filter ranges, and so needs its usual packet. */
static bool stays_traced(struct cpu *cpu, uint64_t target, bool name_target)
{
	bool was_enabled = cpu->trace.packet_en, stop;

	if (cpu->msr.ctl & CTL_CYC_EN)
		timing_tick(cpu);
	if (!(cpu->msr.ctl & CTL_RANGES))
		return was_enabled;
	stop = update_enables(cpu, target);
	if (was_enabled != cpu->trace.packet_en)
		timing_tick(cpu);
	if (was_enabled && !cpu->trace.packet_en)
		send_disable(cpu, target, name_target);
	else if (!was_enabled && cpu->trace.packet_en)
		send_enable(cpu, target);
	if (stop)
		stop_here(cpu);
	return was_enabled && cpu->trace.packet_en;
}

void trace_condition(struct cpu *cpu, bool taken, uint64_t target)
{
	if (!trigger_en(cpu))
		return;
	if (!taken && cpu->msr.ctl & CTL_CYC_EN)
		timing_tick(cpu);
	if (taken ? stays_traced(cpu, target, false) : cpu->trace.packet_en)
		packet_tnt(cpu, taken);
}

static void push_return(struct trace *trace, uint64_t ip)
{
	trace->returns[trace->return_top++ % RETURN_STACK] = ip;
	if (trace->return_count < RETURN_STACK)
		trace->return_count++;
}

/*
 * Decoders differ on whether a RET that is not compressed pops their stack. Forgetting all older
 * calls after one is legal, and suits both kinds.
 */
static void send_return(struct cpu *cpu, uint64_t target)
{
	struct trace *trace = &cpu->trace;

	if (trace->return_count && trace->returns[--trace->return_top % RETURN_STACK] == target &&
	    !(cpu->msr.ctl & CTL_DIS_RETC) && !happens(cpu, SW_PLAIN_RET)) {
		trace->return_count--;
		packet_tnt(cpu, true);
	} else {
		trace->return_count = 0;
		packet_tip(cpu, target, false);
	}
}

void trace_branch(struct cpu *cpu, enum insn_kind kind, uint64_t next_ip, uint64_t target)
{
	bool direct = kind == INSN_JUMP || kind == INSN_CALL || kind == INSN_CALL_NEXT;

	if (!trigger_en(cpu) || !stays_traced(cpu, target, !(direct && switches[SW_SKL014])))
		return;
	if (kind == INSN_CALL || kind == INSN_CALL_INDIRECT)
		push_return(&cpu->trace, next_ip);
	if (kind == INSN_RETURN)
		send_return(cpu, target);
	else if (!direct)
		packet_tip(cpu, target, true);
}

/* The packets of a far transfer or an event, after its FUP. */
static void change_context(struct cpu *cpu, uint64_t target, struct context context)
{
	bool was_enabled = cpu->trace.packet_en, stop;

	cpu->context = context;
	stop = update_enables(cpu, target);
	report_cr3(cpu, false);
	if (was_enabled && cpu->trace.packet_en) {
		report_mode(cpu);
		packet_tip(cpu, target, false);
	} else if (was_enabled) {
		send_disable(cpu, target, cpu->trace.context_en);
	} else if (cpu->trace.packet_en) {
		send_enable(cpu, target);
	}
	if (stop)
		stop_here(cpu);
}

/* libipt binds this packet and the entry's PIP to one instruction only if no CBR parts them. */
static void report_vmcs(struct cpu *cpu)
{
	if (cpu->trace.vmcs_due && cpu->trace.context_en)
		packet_timed(cpu, PKT_VMCS, cpu->svm.vmcb >> 12, 5);
	cpu->trace.vmcs_due = false;
}

/* Returns whether the change concerns the trace. */
static bool begin_change(struct cpu *cpu, struct context context)
{
	if (trigger_en(cpu)) {
		timing_tick(cpu);
		report_vmcs(cpu);
	} else {
		cpu->context = context;
	}
	return tracing(cpu);
}

void trace_far(struct cpu *cpu, uint64_t target, struct context context)
{
	if (begin_change(cpu, context))
		change_context(cpu, target, context);
}

void trace_event(struct cpu *cpu, uint64_t from, uint64_t to, struct context context)
{
	if (!begin_change(cpu, context))
		return;
	if (cpu->trace.packet_en)
		packet_ip(cpu, PKT_FUP, from);
	change_context(cpu, to, context);
}

void trace_set_cr3(struct cpu *cpu, uint64_t next_ip, uint64_t cr3)
{
	bool was_enabled = cpu->trace.packet_en, stop;

	cpu->context.cr3 = cr3;
	if (!trigger_en(cpu))
		return;
	timing_tick(cpu);
	stop = update_enables(cpu, next_ip);
	report_cr3(cpu, true);
	if (was_enabled && !cpu->trace.packet_en)
		send_disable(cpu, next_ip, cpu->trace.context_en);
	else if (!was_enabled && cpu->trace.packet_en)
		send_enable(cpu, next_ip);
	if (stop)
		stop_here(cpu);
}

void trace_ptwrite(struct cpu *cpu, uint64_t ip, uint64_t value, unsigned int size)
{
	bool with_fup = cpu->msr.ctl & CTL_FUP_ON_PTW;

	if (!trigger_en(cpu) || !cpu->trace.context_en || !cpu->trace.filter_en ||
	    !(cpu->msr.ctl & CTL_PTW_EN))
		return;
	timing_tick(cpu);
	packet_timed(cpu, (size == 8 ? PKT_PTW8 : PKT_PTW4) | (with_fup ? PKT_WITH_FUP : 0), value,
		     size);
	if (with_fup)
		packet_ip(cpu, PKT_FUP, ip);
}

/* HLT enters C1. */
void trace_sleep(struct cpu *cpu, uint64_t ip)
{
	bool with_fup = cpu->trace.context_en && cpu->trace.packet_en;

	if (!trigger_en(cpu) || !(cpu->msr.ctl & CTL_POWER_EN))
		return;
	timing_tick(cpu);
	packet_put(cpu, PKT_PWRE, 0, 2);
	packet_timed(cpu, PKT_EXSTOP | (with_fup ? PKT_WITH_FUP : 0), 0, 0);
	if (with_fup)
		packet_ip(cpu, PKT_FUP, ip);
}

void trace_wake(struct cpu *cpu)
{
	const uint64_t woken_by_interrupt = 1 << 8;

	if (!trigger_en(cpu))
		return;
	timing_start(cpu);
	timing_report(cpu);
	if (cpu->msr.ctl & CTL_POWER_EN)
		packet_put(cpu, PKT_PWRX, woken_by_interrupt, 5);
}

static uint64_t psb_period(const struct cpu *cpu)
{
	if (!(cpu->can->features & CAN_PSB_CYC))
		return PSB_PERIOD_WITHOUT_CONTROL;
	return 2048ULL << FIELD(cpu->msr.ctl, CTL_PSB_FREQ);
}

/* The handler runs with TraceEn clear, and takes no time here. */
static void take_smi(struct cpu *cpu, uint64_t ip)
{
	packet_ip(cpu, PKT_FUP, ip);
	send_disable(cpu, 0, false);
	timing_report(cpu);
	cpu->trace.return_count = 0;
	cpu->trace.reported_mode = MODE_UNKNOWN;
	send_enable(cpu, ip);
}

/* What the hardware does of its own accord, before the instruction at this address. */
void trace_between_blocks(struct cpu *cpu, uint64_t ip)
{
	if (switches[SW_VMXON] && !profile->traces_in_vmx) {
		trace_stop(cpu, ip);
		cpu->msr.ctl &= ~CTL_TRACE_EN;
	}
	if (cpu->packets.overflow == 1)
		end_overflow(cpu, ip);
	else if (cpu->packets.overflow)
		cpu->packets.overflow--;
	if (!trigger_en(cpu) || cpu->packets.overflow)
		return;
	if (++cpu->timing.blocks >= BLOCKS_PER_TICK || cpu->timing.was_read)
		timing_tick(cpu);
	if (cpu->trace.packet_en && happens(cpu, SW_SMI))
		take_smi(cpu, ip);
	if (cpu->trace.psb_due || cpu->packets.since_psb >= psb_period(cpu) ||
	    happens(cpu, SW_EXTRA_PSB))
		send_psb(cpu, ip, cpu->trace.packet_en);
}
