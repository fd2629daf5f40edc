// SPDX-License-Identifier: GPL-2.0
/*
 * Turns QEMU's blocks and events into retired instructions and branches. A block is settled when
 * the next address is known: at the start of the next block, or at an interrupt or exception.
 * While nothing needs it the gate is shut, and code runs without calls to the model.
 */
#include "model.h"

/* How the CPU came to leave a block. */
enum leaving {
	BY_ITSELF,
	BY_INTERRUPT,
	BY_EXCEPTION,
};

/* Where the CPU went. After a VM exit the context is known; otherwise it is read when needed. */
struct arrival {
	uint64_t ip;
	enum leaving how;
	const struct context *context;
};

static bool context_matters(const struct cpu *cpu)
{
	return tracing(cpu) || watch.log || watch.count || cpu->svm.in_guest ||
	       cpu->pmu.running[0] || cpu->pmu.running[1];
}

static bool needs_gate(const struct cpu *cpu)
{
	bool user = cpu->context.cpl;

	return (cpu->trace.context_en && trigger_en(cpu)) || watch.count || cpu->svm.in_guest ||
	       (watch.log && cpu->task.chosen && user) || cpu->pmu.pmi_blocks ||
	       cpu->pmu.running[user] || cpu->packets.overflow;
}

static struct context context_at(struct cpu *cpu, const struct arrival *at)
{
	if (at->context)
		return *at->context;
	if (at->how == BY_ITSELF)
		return guest_context(cpu, at->ip);
	return guest_interrupted_context(cpu, at->ip);
}

/* Retires instructions of the current block, from the first one named. */
static void retire(struct cpu *cpu, uint64_t ip, unsigned int first, unsigned int count,
		   bool traced)
{
	enum counter level = cpu->context.cpl ? COUNT_USER : COUNT_KERNEL;

	cpu->counts[cpu->context.guest ? COUNT_GUEST : level] += count;
	if (traced)
		cpu->counts[COUNT_TRACED] += count;
	if (watch.log && count)
		log_run(cpu, ip, cpu->flow.block->lengths + first, count, traced);
	if (cpu->pmu.running[cpu->context.cpl > 0])
		pmu_count(cpu, count);
}

static void retire_all(struct cpu *cpu)
{
	retire(cpu, cpu->flow.ip, 0, cpu->flow.block->count, packets_flow(cpu));
}

/* A fault, an exit or QEMU's own restart of an instruction has cut the block short. */
static void retire_part(struct cpu *cpu, const struct arrival *at)
{
	const struct block *block = cpu->flow.block;
	uint64_t ip = cpu->flow.ip;
	unsigned int count = 0;

	while (count < block->count && ip != at->ip)
		ip += block->lengths[count++];
	retire(cpu, cpu->flow.ip, 0, count, packets_flow(cpu));
}

/* A WRMSR that starts or stops tracing is not itself traced. */
static void retire_wrmsr(struct cpu *cpu, uint64_t last_ip, uint64_t next_ip)
{
	unsigned int last = cpu->flow.block->count - 1;
	bool traced = packets_flow(cpu);

	retire(cpu, cpu->flow.ip, 0, last, traced);
	emulate_after(cpu, next_ip);
	retire(cpu, last_ip, last, 1, traced && packets_flow(cpu));
	if (!tracing(cpu))
		log_flush(cpu);
}

/* For any other instruction, arriving at itself means that it repeats or starts again. */
static bool can_branch_to_itself(enum insn_kind kind)
{
	return kind == INSN_CONDITIONAL || kind == INSN_JUMP || kind == INSN_RETURN;
}

static void follow_branch(struct cpu *cpu, uint64_t next_ip, const struct arrival *at)
{
	enum insn_kind kind = cpu->flow.block->kind;

	switch (kind) {
	case INSN_CONDITIONAL:
		trace_condition(cpu, at->ip != next_ip, at->ip);
		break;
	case INSN_JC_NEXT:
		trace_condition(cpu, cpu->flow.carry, at->ip);
		break;
	case INSN_JUMP ... INSN_RETURN:
		trace_branch(cpu, kind, next_ip, at->ip);
		break;
	case INSN_FAR:
		trace_far(cpu, at->ip, context_at(cpu, at));
		task_update(cpu);
		break;
	case INSN_SET_CR3:
		trace_set_cr3(cpu, at->ip, at->context ? at->context->cr3 : reg_read(cpu, CR3));
		break;
	case INSN_PTWRITE: /* QEMU gives its length without the operand */
		break;
	default:
		/* INIT moves a CPU without an event. */
		if (at->ip != next_ip)
			trace_event(cpu, next_ip, at->ip, context_at(cpu, at));
		break;
	}
}

static void settle_block(struct cpu *cpu, const struct arrival *at)
{
	const struct block *block = cpu->flow.block;
	uint64_t next_ip = cpu->flow.ip + block->size;
	uint64_t last_ip = next_ip - block->lengths[block->count - 1];

	if (!cpu->gate->reached_last ||
	    (at->ip == last_ip &&
	     (at->how == BY_EXCEPTION || !can_branch_to_itself(block->kind)))) {
		retire_part(cpu, at);
	} else if (cpu->emulation.kind == INSN_WRMSR) {
		retire_wrmsr(cpu, last_ip, at->ip);
	} else {
		retire_all(cpu);
		follow_branch(cpu, next_ip, at);
	}
	if (block->may_switch_task)
		task_update(cpu);
}

/* The gate was shut: the CPU was in a context that nothing follows, and may have left it. */
static void catch_up(struct cpu *cpu, const struct arrival *at)
{
	if (!context_matters(cpu) && cpu->emulation.kind != INSN_WRMSR)
		return;
	trace_far(cpu, at->ip, context_at(cpu, at));
	task_update(cpu);
}

/* Accounts for all that ran before the instruction at this address. */
static void arrive(struct cpu *cpu, const struct arrival *at)
{
	if (cpu->emulation.kind && at->how == BY_EXCEPTION &&
	    (at->ip + cpu->context.cs_base) % PAGE_BYTES == cpu->emulation.page_offset)
		emulate_abandon(cpu);
	if (cpu->flow.halted)
		trace_wake(cpu);
	if (cpu->flow.block)
		settle_block(cpu, at);
	else if (cpu->flow.woken || cpu->emulation.kind == INSN_WRMSR || at->how == BY_ITSELF)
		catch_up(cpu, at);
	if (cpu->emulation.kind)
		emulate_after(cpu, at->ip);
	cpu->flow.block = NULL;
	cpu->flow.woken = false;
	cpu->flow.halted = false;
}

/* VMRUN has retired. The guest may have taken an event, or exited, before any of its code ran. */
static void enter_guest(struct cpu *cpu)
{
	struct context context = { .cr3 = cpu->svm.host_cr3, .mode = MODE_64 };
	uint64_t ip;

	if (cpu->flow.block)
		retire_all(cpu);
	else
		cpu->context = context;
	cpu->flow.block = NULL;
	task_update(cpu);
	ip = svm_enter(cpu, &context);
	if (switches[SW_VMRUN_FUP])
		trace_event(cpu, cpu->svm.host_ip, ip, context);
	else
		trace_far(cpu, ip, context);
	cpu->flow.settled = true;
}

static void leave_guest(struct cpu *cpu, uint64_t host_ip)
{
	struct context guest;
	struct arrival at = { .context = &guest };
	bool by_instruction;

	at.ip = svm_exit(cpu, &guest, &by_instruction);
	at.how = by_instruction ? BY_EXCEPTION : BY_INTERRUPT;
	arrive(cpu, &at);
	trace_event(cpu, at.ip, host_ip, guest_context(cpu, host_ip));
}

void flow_block(struct cpu *cpu, const struct block *block)
{
	struct arrival at = { .how = BY_ITSELF };

	if (cpu->ptwrite.stage == PTWRITE_TRAPPED)
		ptwrite_resume(cpu);
	at.ip = reg_read(cpu, RIP);
	if (cpu->svm.entering)
		enter_guest(cpu);
	if (cpu->svm.in_guest && svm_has_exited(cpu, at.ip))
		leave_guest(cpu, at.ip);
	else if (!cpu->flow.settled)
		arrive(cpu, &at);
	cpu->flow.settled = false;

	if (tracing(cpu))
		trace_between_blocks(cpu, at.ip);
	if (cpu->pmu.pmi_blocks)
		pmi_advance(cpu);
	if (needs_gate(cpu)) {
		cpu->flow.block = block;
		cpu->flow.ip = at.ip;
		cpu->gate->reached_last = false;
	} else {
		cpu->gate->open = false;
		log_flush(cpu);
	}
}

void flow_event(struct cpu *cpu, bool exception, uint64_t from, uint64_t to)
{
	struct arrival at = { .how = exception ? BY_EXCEPTION : BY_INTERRUPT };

	if (cpu->ptwrite.stage && ptwrite_event(cpu, &from))
		return;
	cpu->counts[COUNT_EVENTS]++;
	if (!cpu->gate->open && !context_matters(cpu) && !cpu->emulation.kind)
		return;
	if (cpu->svm.entering)
		enter_guest(cpu);
	/* QEMU gives linear addresses, but packets hold offsets from CS. */
	if (cpu->svm.in_guest) {
		from -= cpu->context.cs_base;
		to = reg_read(cpu, RIP);
	}
	at.ip = from;
	arrive(cpu, &at);
	trace_event(cpu, from, to, guest_context(cpu, to));
	cpu->flow.settled = true;
	cpu->gate->open = true;
}

/* An instruction that can change the context is about to run. */
void flow_wake(struct cpu *cpu)
{
	if (!cpu->flow.block && context_matters(cpu)) {
		cpu->flow.woken = true;
		cpu->gate->open = true;
	}
}

void flow_halt(struct cpu *cpu)
{
	const struct block *block = cpu->flow.block;

	if (cpu->svm.in_guest || reg_read(cpu, CS) & 3)
		return;
	if (tracing(cpu)) {
		trace_sleep(cpu, block ? cpu->flow.ip + block->size - 1 : 0);
		cpu->flow.halted = true;
	}
	if (cpu->pmu.pmi_blocks)
		pmi_deliver(cpu);
	log_flush(cpu);
}

/* Makes every CPU look again at what is wanted of it. */
void flow_open_gates(void)
{
	for (unsigned int i = 0; i < cpu_count; i++)
		cpus[i].gate->open = true;
}
