// SPDX-License-Identifier: GPL-2.0
/*
 * What a followed task does on its way back to user mode, where it can sleep.
 *
 * It runs in the task itself, with no lock held. ptmod_task_work_request() has taken a reference
 * to the entry and one to the module, and each run drops both.
 */
#include <linux/module.h>
#include <linux/rcupdate.h>
#include <linux/sched/signal.h>

#include "breakpoint.h"
#include "locate.h"
#include "mappings.h"
#include "ring.h"
#include "span.h"
#include "task.h"
#include "task_log.h"
#include "task_work.h"
#include "trace.h"
#include "trace_call.h"

/* If the task moves meanwhile, the switch asks for another run, for the ring that it needs then. */
static void task_work_populate_ring(struct ptmod_trace *trace)
{
	struct ptmod_refusal unused;
	struct ptmod_ring *ring;

	local_irq_disable();
	ring = ptmod_this_ring(trace);
	if (ring)
		kref_get(&ring->kref);
	local_irq_enable();
	if (!ring)
		return;
	ptmod_ring_populate(ring, &unused);
	/* This begins the span, or the gap. */
	ptmod_trace_update_here(trace, PTMOD_CAUSE_SWITCH);
	ptmod_ring_put(ring);
}

static bool task_work_try_hold(struct ptmod_task *task)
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
static void task_work_hold(struct ptmod_task *task)
{
	struct ptmod_trace *trace = task->trace;
	DEFINE_WAIT(wait);

	for (;;) {
		/* Queue before the test, or a wake-up from ring_release_room() could be missed. */
		prepare_to_wait(&trace->held_tasks, &wait, PTMOD_TASK_HELD);
		if (!task_work_try_hold(task))
			break;
		ptmod_schedule_freezable(msecs_to_jiffies(trace->config.flush_ms));
	}
	finish_wait(&trace->held_tasks, &wait);
}

/* The task may have got its ring's memory, or room in it. */
static void task_work_catch_up(struct ptmod_task *task)
{
	struct ptmod_ring *ring;

	local_irq_disable();
	ring = ptmod_this_ring(task->trace);
	if (ring)
		ptmod_log_catch_up(ring, task);
	local_irq_enable();
}

void ptmod_task_work_run(struct callback_head *work)
{
	struct ptmod_task *task = container_of(work, struct ptmod_task, work);
	/* This clears PTMOD_TASK_WORK_QUEUED too, so a request from now on queues a new run. */
	unsigned long pending = xchg(&task->pending_work, 0);

	if (pending & BIT(PTMOD_TASK_WORK_CODE))
		ptmod_mappings_work(task);
	ptmod_watch_stop_clock(task);
	if (!(current->flags & PF_EXITING)) {
		/* First, as it may freeze the trace, and a hold would move a goroutine's clock. */
		if (pending & BIT(PTMOD_TASK_WORK_CALL))
			ptmod_watch_time_calls(task);
		if (pending & (BIT(PTMOD_TASK_WORK_LOCATE) | BIT(PTMOD_TASK_WORK_REMAP)))
			ptmod_locate_current(task, pending & BIT(PTMOD_TASK_WORK_REMAP));
		if (pending & BIT(PTMOD_TASK_WORK_RING))
			task_work_populate_ring(task->trace);
		if (pending & BIT(PTMOD_TASK_WORK_HOLD))
			task_work_hold(task);
		task_work_catch_up(task);
	}
	ptmod_watch_start_clock(task);
	ptmod_task_put(task);
	module_put(THIS_MODULE);
}
