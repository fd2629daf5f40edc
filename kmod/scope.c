// SPDX-License-Identifier: GPL-2.0
/*
 * Decides which tasks a trace follows: attachment, fork, exec, exit, and a thread's own switch.
 *
 * Most of this runs in probes or under RCU, and cannot sleep. The table changes under
 * trace->tasks_lock, with interrupts off. A task that cannot be entered, for want of memory or
 * because another trace got to a new child first, is counted in lost_tasks.
 */
#include <linux/cred.h>
#include <linux/pid_namespace.h>
#include <linux/sched/signal.h>
#include <linux/sched/task.h>
#include <linux/slab.h>

#include "breakpoint.h"
#include "mappings.h"
#include "ring.h"
#include "scope.h"
#include "span.h"
#include "task.h"
#include "task_work.h"
#include "trace.h"
#include "trace_call.h"

static void task_free(struct work_struct *work)
{
	struct ptmod_task *task = container_of(to_rcu_work(work), struct ptmod_task, free_work);

	for (unsigned int i = 0; i < PTMOD_MAX_TRIGGERS; i++)
		ptmod_watch_move(&task->watches[i], 0, false);
	put_task_struct(task->task);
	ptmod_trace_put(task->trace);
	kfree(task);
}

/* GFP_ATOMIC, because the callers are in a probe or under RCU. */
static struct ptmod_task *task_alloc(struct ptmod_trace *trace, struct task_struct *target)
{
	struct ptmod_task *task = kzalloc(sizeof(*task), GFP_ATOMIC | __GFP_ACCOUNT | __GFP_NOWARN);

	if (!task)
		return NULL;
	kref_get(&trace->kref);
	task->trace = trace;
	task->task = get_task_struct(target);
	ptmod_trace_task_ids(trace, target, &task->pid, &task->tid);
	if (trace->config.flags & PTMOD_F_THREADS_OFF)
		task->paused |= PTMOD_PAUSED_OFF;
	if (trace->config.flags & PTMOD_F_ON_EXEC)
		task->paused |= PTMOD_PAUSED_EXEC;
	refcount_set(&task->refs, 1);
	mutex_init(&task->watch_lock);
	for (unsigned int i = 0; i < PTMOD_MAX_TRIGGERS; i++)
		task->watches[i].task = task;
	init_task_work(&task->work, ptmod_task_work_run);
	INIT_RCU_WORK(&task->free_work, task_free);
	return task;
}

/*
 * Follow @target, which inherits from @parent if there is one. PF_EXITING is set before the exit
 * probe takes the lock, so no task enters the table after that probe has looked for it.
 */
static int scope_add(struct ptmod_trace *trace, struct task_struct *target,
		     const struct ptmod_task *parent)
{
	struct ptmod_task *task = task_alloc(trace, target);
	unsigned long flags;
	int err = 0;

	raw_spin_lock_irqsave(&trace->tasks_lock, flags);
	if (READ_ONCE(target->flags) & PF_EXITING) {
		err = -ESRCH;
	} else if (ptmod_task_find(trace, target)) {
		err = 0;
	} else if (!task) {
		trace->lost_tasks++;
		err = -ENOMEM;
	} else {
		if (parent)
			task->paused = parent->paused & ~PTMOD_PAUSED_HELD;
		task->filter = parent ? parent->filter : trace->filter;
		err = ptmod_task_insert(task);
		if (!err) {
			/* ptmod_finished() and the status read it without the lock. */
			WRITE_ONCE(trace->nr_tasks, trace->nr_tasks + 1);
			if (parent && trace->has_places)
				ptmod_task_work_request(task, PTMOD_TASK_WORK_LOCATE);
			if (parent)
				ptmod_mappings_fork(task);
			task = NULL;
		} else if (parent) {
			trace->lost_tasks++;
		}
	}
	raw_spin_unlock_irqrestore(&trace->tasks_lock, flags);
	if (task)
		ptmod_task_put(task);
	return err;
}

/* A new thread goes to the end of the list before the fork probe runs, so none is missed. */
static int scope_add_process(struct ptmod_trace *trace, struct task_struct *member)
{
	struct task_struct *thread;
	int result = -ESRCH;

	/* Look first, so that a refusal leaves no part of the process followed. */
	for_each_thread(member, thread) {
		if (ptmod_task_is_taken(trace, thread))
			return -EBUSY;
	}
	for_each_thread(member, thread) {
		int err = scope_add(trace, thread, NULL);

		if (err == -ENOMEM || err == -EBUSY)
			return err;
		if (!err)
			result = 0;
	}
	return result;
}

/* CAP_PERFMON is a right to watch. Making a task wait is as strong as SIGSTOP. Under RCU. */
static bool scope_may_hold(const struct ptmod_trace *trace, struct task_struct *target)
{
	const struct cred *own = current_cred(), *other = __task_cred(target);

	if (trace->config.mode != PTMOD_MODE_LOSSLESS &&
	    !(trace->config.flags & (PTMOD_F_HOLD_FROZEN | PTMOD_F_NOTICES)))
		return true;
	return uid_eq(own->euid, other->uid) || uid_eq(own->euid, other->suid) ||
	       uid_eq(own->uid, other->uid) || uid_eq(own->uid, other->suid) ||
	       ns_capable(other->user_ns, CAP_KILL);
}

/* Follow the task or process of @pid. RCU keeps the task, its threads and its credentials. */
int ptmod_scope_attach(struct ptmod_trace *trace, struct pid *pid)
{
	struct task_struct *target;
	int err;

	rcu_read_lock();
	target = pid_task(pid, PIDTYPE_PID);
	if (!target)
		err = -ESRCH;
	else if (!scope_may_hold(trace, target))
		err = -EPERM;
	else if (trace->config.scope == PTMOD_SCOPE_PROCESS)
		err = scope_add_process(trace, target);
	else
		err = scope_add(trace, target, NULL);
	rcu_read_unlock();
	return err;
}

/* The lock orders this with scope_add(). Only the task's own exit takes its entry away. */
static struct ptmod_task *scope_find_current(struct ptmod_trace *trace)
{
	struct ptmod_task *task;
	unsigned long flags;

	raw_spin_lock_irqsave(&trace->tasks_lock, flags);
	task = ptmod_task_find(trace, current);
	raw_spin_unlock_irqrestore(&trace->tasks_lock, flags);
	return task;
}

void ptmod_scope_fork(struct ptmod_trace *trace, struct task_struct *child)
{
	const struct ptmod_config *config = &trace->config;
	struct ptmod_task *parent;

	if (!(config->flags & PTMOD_F_CHILDREN) &&
	    !(config->scope == PTMOD_SCOPE_PROCESS && same_thread_group(child, current)))
		return;
	parent = scope_find_current(trace);
	if (parent)
		scope_add(trace, child, parent);
}

static void task_renew(struct ptmod_task *task)
{
	struct ptmod_trace *trace = task->trace;

	/* A thread that calls exec takes over its leader's id. */
	ptmod_trace_task_ids(trace, current, &task->pid, &task->tid);
	task->paused &= ~PTMOD_PAUSED_EXEC;
	ptmod_mappings_exec(task);
	if (!READ_ONCE(trace->has_places))
		return;
	/* The old image's addresses mean nothing now. Pairs with span_choose_filter(). */
	raw_spin_lock(&trace->tasks_lock);
	write_seqcount_begin(&trace->filter_seq);
	task->filter = trace->filter;
	write_seqcount_end(&trace->filter_seq);
	raw_spin_unlock(&trace->tasks_lock);
	ptmod_task_work_request(task, PTMOD_TASK_WORK_LOCATE);
}

void ptmod_scope_exec(struct ptmod_trace *trace)
{
	struct ptmod_task *task;
	struct ptmod_ring *ring;
	unsigned long flags;

	local_irq_save(flags);
	task = ptmod_task_find(trace, current);
	if (task)
		task_renew(task);
	ring = ptmod_this_ring(trace);
	if (ring && (task || !ptmod_follows_tasks(trace)))
		ptmod_span_split(ring, PTMOD_CAUSE_EXEC);
	local_irq_restore(flags);
}

void ptmod_scope_exit(struct ptmod_trace *trace)
{
	struct ptmod_task *task;
	unsigned long flags;
	bool last;

	raw_spin_lock_irqsave(&trace->tasks_lock, flags);
	task = ptmod_task_find(trace, current);
	if (task)
		ptmod_task_remove(task);
	raw_spin_unlock(&trace->tasks_lock);
	if (!task) {
		local_irq_restore(flags);
		return;
	}
	/* The last span is published before the trace can look finished. */
	ptmod_trace_update_here(trace, PTMOD_CAUSE_EXIT);

	raw_spin_lock(&trace->tasks_lock);
	WRITE_ONCE(trace->nr_tasks, trace->nr_tasks - 1);
	last = !trace->nr_tasks;
	raw_spin_unlock_irqrestore(&trace->tasks_lock, flags);
	ptmod_task_put(task);
	if (last)
		ptmod_trace_wake_all(trace);
}

/* Interrupts are off so that no context switch sees task->paused before the ring does. */
int ptmod_scope_switch_current(struct ptmod_trace *trace, bool on)
{
	struct ptmod_task *task;

	local_irq_disable();
	task = READ_ONCE(trace->closed) ? NULL : ptmod_task_find(trace, current);
	if (task) {
		task->paused = (task->paused & ~PTMOD_PAUSED_OFF) | (on ? 0 : PTMOD_PAUSED_OFF);
		ptmod_trace_update_here(trace, PTMOD_CAUSE_THREAD);
	}
	local_irq_enable();
	return task ? 0 : -ESRCH;
}
