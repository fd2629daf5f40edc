// SPDX-License-Identifier: GPL-2.0
/*
 * The table of followed tasks, which all traces share, and requests for task work. scope.c makes
 * the entries and sets their callbacks; task_work.c does the work.
 *
 * The table holds one reference to each entry, and queued work holds another. An entry comes and
 * goes under its trace's tasks_lock and then table_lock; readers use RCU.
 */
#include <linux/module.h>
#include <linux/rcupdate.h>
#include <linux/sched/signal.h>

#include "compat.h"
#include "task.h"
#include "trace.h"

/* Only ever set, and read when the module has no users left. */
static bool task_work_was_queued;

DEFINE_HASHTABLE(ptmod_tasks, 13);
static DEFINE_RAW_SPINLOCK(table_lock);

/* Return: whether another trace follows @wanted on one of the CPUs of @trace. Under RCU. */
bool ptmod_task_is_taken(const struct ptmod_trace *trace, const struct task_struct *wanted)
{
	struct ptmod_task *task;

	ptmod_for_each_entry(task, wanted) {
		if (task->trace != trace && cpumask_intersects(task->trace->cpus, trace->cpus))
			return true;
	}
	return false;
}

/* Under tasks_lock. Return: 0, or -EBUSY: a CPU can trace a task into one ring only. */
int ptmod_task_insert(struct ptmod_task *task)
{
	int err = -EBUSY;

	raw_spin_lock(&table_lock);
	if (!ptmod_task_is_taken(task->trace, task->task)) {
		hash_add_rcu(ptmod_tasks, &task->node, (unsigned long)task->task);
		list_add_rcu(&task->sibling, &task->trace->tasks);
		err = 0;
	}
	raw_spin_unlock(&table_lock);
	return err;
}

/* Under tasks_lock. The table's reference passes to the caller. */
void ptmod_task_remove(struct ptmod_task *task)
{
	raw_spin_lock(&table_lock);
	hash_del_rcu(&task->node);
	raw_spin_unlock(&table_lock);
	list_del_rcu(&task->sibling);
}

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

	/* A task that enters the table after this sees has_places, and looks after itself. */
	raw_spin_lock_irq(&trace->tasks_lock);
	raw_spin_unlock_irq(&trace->tasks_lock);

	/* An entry whose last reference is gone can still be seen here. */
	rcu_read_lock();
	list_for_each_entry_rcu(task, &trace->tasks, sibling) {
		if ((!mm || READ_ONCE(task->task->mm) == mm) && refcount_inc_not_zero(&task->refs))
			list_add(&task->batch, batch);
	}
	rcu_read_unlock();
}

/* Remove the entries of a closed trace. Its probes are gone, so no other code changes the list. */
void ptmod_tasks_release(struct ptmod_trace *trace)
{
	struct ptmod_task *task, *next;

	list_for_each_entry_safe(task, next, &trace->tasks, sibling) {
		raw_spin_lock_irq(&trace->tasks_lock);
		ptmod_task_remove(task);
		raw_spin_unlock_irq(&trace->tasks_lock);
		ptmod_task_put(task);
		cond_resched();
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
