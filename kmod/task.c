// SPDX-License-Identifier: GPL-2.0
/*
 * References to followed tasks, walks over their table, and requests for task work. scope.c makes
 * the entries and sets their callbacks; task_work.c does the work.
 *
 * The table holds one reference to each entry, and queued work holds another. Changes to the table
 * are under trace->tasks_lock; readers use RCU.
 */
#include <linux/module.h>
#include <linux/rcupdate.h>
#include <linux/sched/signal.h>

#include "compat.h"
#include "task.h"
#include "trace.h"

/* Only ever set, and read when the module has no users left. */
static bool task_work_was_queued;

/* Any context but an NMI. The grace period is for ptmod_task_find(); the freeing sleeps. */
void ptmod_task_put(struct ptmod_task *task)
{
	if (refcount_dec_and_test(&task->refs))
		queue_rcu_work(ptmod_workqueue, &task->free_work);
}

/* List the tasks that use @mm, or all for NULL, with a reference each. Under places_lock. */
void ptmod_tasks_collect(struct ptmod_trace *trace, struct mm_struct *mm, struct list_head *batch)
{
	struct ptmod_task *task;
	unsigned int bucket;

	/* A task that enters the table after this sees has_places, and looks after itself. */
	raw_spin_lock_irq(&trace->tasks_lock);
	raw_spin_unlock_irq(&trace->tasks_lock);

	/* An entry whose last reference is gone can still be seen here. */
	rcu_read_lock();
	hash_for_each_rcu(trace->tasks, bucket, task, node) {
		if ((!mm || READ_ONCE(task->task->mm) == mm) && refcount_inc_not_zero(&task->refs))
			list_add(&task->batch, batch);
	}
	rcu_read_unlock();
}

/* Empty the table. It takes no lock: the probes are gone, and the trace is closed. */
void ptmod_tasks_release(struct ptmod_trace *trace)
{
	struct hlist_node *next;
	struct ptmod_task *task;
	unsigned int bucket;

	hash_for_each_safe(trace->tasks, bucket, next, task, node) {
		hash_del_rcu(&task->node);
		ptmod_task_put(task);
	}
}

/**
 * ptmod_task_work_request() - have a task do something before it runs any more user code
 * @task: current, or not running
 * @kind: what to do
 *
 * Requests that come before the work has run share one run. Not in an NMI.
 */
void ptmod_task_work_request(struct ptmod_task *task, enum ptmod_task_work kind)
{
	/* None of these will run user code. */
	if (task->task->flags & (PF_EXITING | PF_KTHREAD | PF_USER_WORKER) ||
	    fatal_signal_pending(task->task))
		return;
	set_bit(kind, &task->pending_work);
	/* Pairs with the xchg() in ptmod_task_work_run(): a run sees the bit, or we queue one. */
	if (test_and_set_bit(PTMOD_TASK_WORK_QUEUED, &task->pending_work))
		return;
	if (!refcount_inc_not_zero(&task->refs))
		return;
	/* The work can outlive every file of the trace. */
	__module_get(THIS_MODULE);
	WRITE_ONCE(task_work_was_queued, true);
	ptmod_task_work_add(task->task, &task->work);
}

/* A task runs a few more instructions of the module after it has dropped its reference. */
void ptmod_task_work_drain(void)
{
	if (task_work_was_queued)
		synchronize_rcu_tasks();
}
