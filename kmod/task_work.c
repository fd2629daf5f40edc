// SPDX-License-Identifier: GPL-2.0
/* What a followed task does on its way back to user mode, where it can sleep. */
#include <linux/module.h>
#include <linux/rcupdate.h>
#include <linux/sched/signal.h>

#include "ptmod.h"

/* The task sees no signal but a fatal one, adds no load, and does not hold up a suspend. */
#define TASK_HELD (TASK_KILLABLE | TASK_NOLOAD | TASK_FREEZABLE)

static bool work_was_queued;

static bool work_try_hold(struct ptmod_task *task)
{
	struct ptmod_ring *ring;
	bool held = false;

	local_irq_disable();
	ring = ptmod_this_ring(task->trace);
	if (ring && !fatal_signal_pending(current)) {
		held = ptmod_span_hold(ring, task);
	} else {
		task->paused &= ~PTMOD_PAUSED_HELD;
		ptmod_trace_update_here(task->trace, PTMOD_CAUSE_HOLD);
	}
	local_irq_enable();
	return held;
}

/* The timeout serves a reader that moves its tails and never calls poll(). */
static void work_hold(struct ptmod_task *task)
{
	struct ptmod_trace *trace = task->trace;
	DEFINE_WAIT(wait);

	for (;;) {
		prepare_to_wait(&trace->held_tasks, &wait, TASK_HELD);
		if (!work_try_hold(task))
			break;
		schedule_timeout(msecs_to_jiffies(trace->config.flush_ms));
	}
	finish_wait(&trace->held_tasks, &wait);
}

static void work_run(struct callback_head *work)
{
	struct ptmod_task *task = container_of(work, struct ptmod_task, work);
	unsigned long chores = xchg(&task->chores, 0);

	if (!(current->flags & PF_EXITING)) {
		if (chores & (BIT(PTMOD_CHORE_PLACE) | BIT(PTMOD_CHORE_REMAP)))
			ptmod_locate_current(task, chores & BIT(PTMOD_CHORE_REMAP));
		if (chores & BIT(PTMOD_CHORE_HOLD))
			work_hold(task);
		if (chores & BIT(PTMOD_CHORE_CALL))
			ptmod_watch_time_calls(task);
	}
	ptmod_task_put(task);
	module_put(THIS_MODULE);
}

/* @task is current, or is not running. Not in an NMI. */
void ptmod_work_request(struct ptmod_task *task, enum ptmod_chore chore)
{
	/* None of these will run user code. */
	if (task->task->flags & (PF_EXITING | PF_KTHREAD | PF_USER_WORKER) ||
	    fatal_signal_pending(task->task))
		return;
	set_bit(chore, &task->chores);
	if (test_and_set_bit(PTMOD_CHORE_QUEUED, &task->chores))
		return;
	if (!refcount_inc_not_zero(&task->refs))
		return;
	__module_get(THIS_MODULE);
	WRITE_ONCE(work_was_queued, true);
	init_task_work(&task->work, work_run);
	ptmod_task_work_add(task->task, &task->work);
}

/* A task runs a few more instructions of the module after it has dropped its reference. */
void ptmod_work_drain(void)
{
	if (work_was_queued)
		synchronize_rcu_tasks();
}
