// SPDX-License-Identifier: GPL-2.0
/*
 * Stops all CPUs of a trace when a trigger fires, and lets them go on.
 *
 * A trigger can fire in any context, an NMI included, so there is no lock: the one that wins
 * ptmod_trace_claim_freeze() stops its own CPU at once and the others from an irq_work. Settling,
 * resuming and the status wait for other CPUs, in process context.
 */
#include <linux/math64.h>
#include <linux/sched/signal.h>
#include <asm/tsc.h>

#include "freeze.h"
#include "ring.h"
#include "span.h"
#include "trace.h"
#include "trace_call.h"

static void freeze_this_cpu(void *data)
{
	struct ptmod_trace *trace = data;

	ptmod_trace_update_here(trace, PTMOD_CAUSE_FREEZE);
	/* Pairs with the acquire in ptmod_freeze_sync(), after which the trace may be freed. */
	atomic_dec_return_release(&trace->freeze_calls);
}

/* An irq_work cannot wait for other CPUs, so the calls are counted for ptmod_freeze_sync(). */
static void freeze_other_cpus(struct irq_work *work)
{
	struct ptmod_trace *trace = container_of(work, struct ptmod_trace, freeze_work);
	unsigned int cpu;

	for_each_cpu(cpu, trace->cpus) {
		atomic_inc(&trace->freeze_calls);
		if (smp_call_function_single_async(cpu, &trace->rings[cpu]->freeze_call))
			atomic_dec(&trace->freeze_calls);
	}
	wake_up_interruptible(&trace->pollers);
}

void ptmod_freeze_init(struct ptmod_trace *trace)
{
	unsigned int cpu;

	init_irq_work(&trace->freeze_work, freeze_other_cpus);
	for_each_cpu(cpu, trace->cpus)
		INIT_CSD(&trace->rings[cpu]->freeze_call, freeze_this_cpu, trace);
}

/* Wait until no CPU has a call from the latest trigger before it. */
void ptmod_freeze_sync(struct ptmod_trace *trace)
{
	irq_work_sync(&trace->freeze_work);
	atomic_cond_read_acquire(&trace->freeze_calls, !VAL);
}

/* Fire a trigger. Any context. @registers may be NULL. */
void ptmod_freeze_call(struct ptmod_trace *trace, u32 kind, u32 index, u64 value,
		       const struct ptmod_call_registers *registers)
{
	struct ptmod_ring *ring;
	unsigned long flags;

	local_irq_save(flags);
	ring = ptmod_this_ring(trace);
	if (ptmod_trace_claim_freeze(trace, kind, index, value, registers) && ring) {
		/* If this has interrupted span.c, span_leave() writes the record. */
		WRITE_ONCE(ring->trigger_due, true);
		ptmod_span_interrupt(ring);
	}
	local_irq_restore(flags);
}

/*
 * Pairs with the release in ptmod_trace_claim_freeze(). The wait is short: the writer has
 * interrupts off.
 */
static int freeze_read(struct ptmod_trace *trace)
{
	return atomic_cond_read_acquire(&trace->freezes, !(VAL & PTMOD_FREEZING));
}

/* If the trace is frozen, wait until every CPU has stopped and has published all. */
void ptmod_freeze_settle(struct ptmod_trace *trace)
{
	if (freeze_read(trace) & PTMOD_FROZEN)
		ptmod_trace_flush(trace, PTMOD_CAUSE_FREEZE);
}

/* Under the control file's lock. */
void ptmod_freeze_resume(struct ptmod_trace *trace)
{
	if (!(freeze_read(trace) & PTMOD_FROZEN))
		return;
	ptmod_freeze_settle(trace);
	ptmod_freeze_sync(trace);
	if (trace->config.flags & PTMOD_F_HOLD_FROZEN)
		atomic64_add(
			mul_u64_u32_div(rdtsc() - trace->fired.tsc, NSEC_PER_MSEC, tsc_khz ?: 1),
			&trace->held_ns);
	/* One step clears PTMOD_FROZEN and counts the freeze. */
	atomic_add(PTMOD_FREEZE_MASK + 1 - PTMOD_FROZEN, &trace->freezes);
	ptmod_trace_update(trace, PTMOD_CAUSE_FREEZE);
	wake_up_all(&trace->held_tasks);
}

/* The calling task, which is traced, is about to die of @signal. */
void ptmod_freeze_on_crash(struct ptmod_trace *trace, int signal)
{
	unsigned long triggers = READ_ONCE(trace->crash_triggers), flags;

	/* For trace->crash, which ptmod_freeze_status() copies. */
	raw_spin_lock_irqsave(&trace->tasks_lock, flags);
	ptmod_trace_note_incident(&trace->crash, trace, signal);
	raw_spin_unlock_irqrestore(&trace->tasks_lock, flags);
	if (triggers)
		ptmod_freeze(trace, PTMOD_TRIGGER_CRASH, __ffs(triggers), signal);
}

/* The calling task is exiting. */
void ptmod_freeze_on_exit(struct ptmod_trace *trace)
{
	struct signal_struct *signal = current->signal;
	unsigned long triggers;

	if (task_tgid(current) != READ_ONCE(trace->pid) || atomic_read(&signal->live))
		return;
	/* Two last threads can get here together. */
	triggers = xchg(&trace->exit_triggers, 0);
	if (triggers)
		ptmod_freeze(trace, PTMOD_TRIGGER_EXIT, __ffs(triggers),
			     signal->flags & SIGNAL_GROUP_EXIT ? signal->group_exit_code :
								 current->exit_code);
}

void ptmod_freeze_status(struct ptmod_trace *trace, struct ptmod_status *status)
{
	struct ptmod_incident trigger, crash;
	unsigned int freezes;

	do {
		freezes = freeze_read(trace);
		trigger = trace->fired;
		status->trigger_registers = trace->fired_registers;
		/*
		 * The copy is whole if no trigger has fired since. Pairs with the cmpxchg in
		 * ptmod_trace_claim_freeze().
		 */
		smp_rmb();
	} while (freezes != atomic_read(&trace->freezes));
	if (freezes & PTMOD_FROZEN) {
		ptmod_freeze_settle(trace);
		status->state |= PTMOD_STATE_FROZEN;
	}
	status->nr_triggers = DIV_ROUND_UP(freezes, PTMOD_FREEZE_MASK + 1);
	status->trigger_tsc = trigger.tsc;
	status->trigger_value = trigger.value;
	status->trigger_kind = trigger.kind;
	status->trigger_index = trigger.index;
	status->trigger_cpu = trigger.cpu;
	status->trigger_pid = trigger.pid;
	status->trigger_tid = trigger.tid;

	raw_spin_lock_irq(&trace->tasks_lock);
	crash = trace->crash;
	raw_spin_unlock_irq(&trace->tasks_lock);
	status->crash_signal = crash.value;
	status->crash_pid = crash.pid;
	status->crash_tid = crash.tid;
	status->crash_tsc = crash.tsc;
}
