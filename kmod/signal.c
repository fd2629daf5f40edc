// SPDX-License-Identifier: GPL-2.0
/*
 * Records the signals that traced tasks take, and fires the triggers on signals and crashes.
 *
 * It runs in the task that takes the signal, under its siglock and so with interrupts off. The
 * record comes before any freeze, so that a snapshot holds it.
 */
#include <linux/ptrace.h>
#include <linux/sched/signal.h>
#include <linux/sched/task_stack.h>
#include <asm/trap_pf.h>
#include <asm/trapnr.h>

#include "freeze.h"
#include "ring.h"
#include "signal.h"
#include "span.h"
#include "task.h"
#include "trace.h"

static bool signal_is_traced(struct ptmod_trace *trace)
{
	struct ptmod_task *task = ptmod_task_find(trace, current);

	if (ptmod_follows_tasks(trace))
		return task && !(task->paused & PTMOD_PAUSED_EXEC);
	return ptmod_this_ring(trace) && READ_ONCE(trace->started);
}

static bool signal_is_fault(int signal, int code)
{
	/* That one tells of bad memory which nobody has touched yet. */
	if (signal == SIGBUS && code == BUS_MCEERR_AO)
		return false;
	return code > SI_USER &&
	       (signal == SIGSEGV || signal == SIGBUS || signal == SIGFPE || signal == SIGILL);
}

/* No other exception has an address: SI_KERNEL is that of a #GP, or of a signal frame. */
static void signal_describe_fault(struct ptmod_signal_record *record,
				  const struct kernel_siginfo *info)
{
	const struct thread_struct *thread = &current->thread;

	record->flags |= PTMOD_SIG_FAULT;
	if (info->si_code == SI_KERNEL || thread->trap_nr != X86_TRAP_PF ||
	    thread->cr2 != (unsigned long)info->si_addr)
		return;
	record->address = thread->cr2;
	/* Without NX the error code does not tell a fetch. */
	if (thread->error_code & X86_PF_INSTR || record->address == record->ip)
		record->flags |= PTMOD_SIG_FETCH;
	else
		record->flags |=
			thread->error_code & X86_PF_WRITE ? PTMOD_SIG_WRITE : PTMOD_SIG_READ;
}

/*
 * The threads of a process that is ending all take SIGKILL, with no @info. If a signal that dumps
 * no core is the cause, it is never delivered as itself.
 */
static struct ptmod_signal_record signal_describe(int signal, const struct kernel_siginfo *info,
						  const struct k_sigaction *action)
{
	struct ptmod_signal_record record = { .ip = current_pt_regs()->ip, .number = signal };
	struct signal_struct *group = current->signal;
	int cause = group->flags & SIGNAL_GROUP_EXIT ? group->group_exit_code & 0x7f : 0;

	if (!info) {
		record.flags = PTMOD_SIG_GROUP_EXIT;
		record.number = cause && !sig_kernel_coredump(cause) ? cause : 0;
		return record;
	}
	record.code = info->si_code;
	if (action->sa.sa_handler != SIG_DFL && action->sa.sa_handler != SIG_IGN)
		record.flags |= PTMOD_SIG_CAUGHT;
	if (signal_is_fault(signal, info->si_code))
		signal_describe_fault(&record, info);
	else if ((info->si_code == SI_USER || info->si_code == SI_TKILL ||
		  info->si_code == SI_QUEUE) &&
		 info->si_pid == task_tgid_vnr(current))
		record.flags |= PTMOD_SIG_OWN;
	return record;
}

/* Return: the index of the trigger that the signal fires, or -1. */
static int signal_find_trigger(struct ptmod_trace *trace, const struct ptmod_signal_record *record)
{
	/* Pairs with the release in triggers_arm(). */
	unsigned long triggers = smp_load_acquire(&trace->signal_triggers);
	unsigned int i;

	for_each_set_bit(i, &triggers, PTMOD_MAX_TRIGGERS) {
		if (!record->number || !(trace->triggers[i].signals & BIT_ULL(record->number - 1)))
			continue;
		if (record->flags & PTMOD_SIG_GROUP_EXIT &&
		    xchg(&trace->last_killed, current->tgid) == current->tgid)
			break;
		return i;
	}
	return -1;
}

static void signal_record(struct ptmod_trace *trace, const struct ptmod_signal_record *record)
{
	struct ptmod_ring *ring = ptmod_this_ring(trace);

	if (!ring || !(trace->config.flags & PTMOD_F_SIGNALS))
		return;
	ptmod_span_note(ring, PTMOD_RECORD_SIGNAL, record, sizeof(*record));
	/* A new span has a new TSC, so all of the handler is later than the record on any CPU. */
	if (ring->open && record->flags & PTMOD_SIG_FAULT && record->flags & PTMOD_SIG_CAUGHT)
		ptmod_span_split(ring, PTMOD_CAUSE_REQUEST);
}

void ptmod_signal_deliver(struct ptmod_trace *trace, int signal, const struct kernel_siginfo *info,
			  const struct k_sigaction *action)
{
	bool crashes = sig_kernel_coredump(signal) && action->sa.sa_handler == SIG_DFL &&
		       !(current->signal->flags & SIGNAL_UNKILLABLE);
	struct ptmod_signal_record record;
	int trigger;

	if (!signal_is_traced(trace))
		return;
	record = signal_describe(signal, info, action);
	signal_record(trace, &record);
	if (crashes)
		ptmod_freeze_on_crash(trace, signal);
	trigger = signal_find_trigger(trace, &record);
	if (trigger >= 0)
		ptmod_freeze(trace, PTMOD_TRIGGER_SIGNAL, trigger, record.number);
}
