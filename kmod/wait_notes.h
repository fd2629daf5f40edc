/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Why a task leaves its CPU, and the usual way in which its waits are recorded. This is inlined
 * into the context switch; waits.c has all other cases.
 *
 * Of a task outside the trace's pid namespace, no more is written than that there was one.
 */
#ifndef PTMOD_WAIT_NOTES_H
#define PTMOD_WAIT_NOTES_H

#include <linux/cgroup.h>
#include <linux/pid_namespace.h>
#include <linux/sched/task_stack.h>
#include <asm/unistd.h>

#include "ring.h"
#include "task.h"

#define IA32_NR_SCHED_YIELD 158

static inline bool ptmod_wants_waits(const struct ptmod_trace *trace)
{
	return trace->config.flags & PTMOD_F_WAITS;
}

/* No tracepoint marks the end of a fault, but the task's count of them rises there. */
static inline unsigned long ptmod_faults_of(const struct task_struct *task)
{
	return task->min_flt + task->maj_flt;
}

/* A fault that fails is not counted, but its signal moves the task on. */
static __always_inline bool wait_is_in_fault(const struct ptmod_fault *fault)
{
	return fault->count == ptmod_faults_of(current) && fault->task == current &&
	       fault->ip == task_pt_regs(current)->ip && !(current->flags & PF_SIGNALED);
}

static __always_inline bool wait_is_yield(void)
{
	const struct pt_regs *regs = task_pt_regs(current);

	/* Once it has returned, that register holds its result, which is 0. */
	return regs->ax &&
	       regs->orig_ax == (in_ia32_syscall() ? IA32_NR_SCHED_YIELD : __NR_sched_yield);
}

static __always_inline void ptmod_describe_task(const struct ptmod_trace *trace,
						struct task_struct *task,
						struct ptmod_other_task *other)
{
	if (likely(trace->pid_ns == &init_pid_ns)) {
		other->pid = task->tgid;
		other->tid = task->pid;
	} else {
		ptmod_trace_task_ids(trace, task, &other->pid, &other->tid);
		if (other->tid == PTMOD_PID_UNKNOWN) {
			memset(other->name, 0, sizeof(other->name));
			return;
		}
	}
	memcpy(other->name, task->comm, sizeof(other->name));
}

/**
 * ptmod_note_reason() - say in a cleared record why the current task leaves its CPU
 * @trace: whose record it is
 * @record: an END or an OFF_CPU, not yet published
 * @state: TASK_RUNNING if the task could go on, and else that in which it sleeps
 * @next: the incoming task
 * @fault: the latest that the task is known to have taken
 */
static __always_inline void ptmod_note_reason(const struct ptmod_trace *trace,
					      struct ptmod_record *record, unsigned int state,
					      struct task_struct *next,
					      const struct ptmod_fault *fault)
{
	if (state == TASK_RUNNING) {
		record->off.reason = wait_is_yield() ? PTMOD_CAUSE_YIELD : PTMOD_CAUSE_PREEMPTED;
		ptmod_describe_task(trace, next, &record->off.next);
	} else if (state & (__TASK_STOPPED | __TASK_TRACED | TASK_FROZEN) ||
		   cgroup_task_frozen(current)) {
		record->off.reason = PTMOD_CAUSE_STOPPED;
	} else if (wait_is_in_fault(fault)) {
		record->off.reason = PTMOD_CAUSE_PAGE_FAULT;
	} else {
		record->off.reason = current->in_iowait ? PTMOD_CAUSE_IO : PTMOD_CAUSE_SLEEP;
	}
}

/* Likewise for a followed task, whose next turn on a CPU then ends the wait. */
static __always_inline void ptmod_note_departure(struct ptmod_task *task,
						 struct ptmod_record *record, unsigned int state,
						 struct task_struct *next)
{
	task->log.off_tsc = record->tsc;
	task->log.slept = state != TASK_RUNNING;
	ptmod_note_reason(task->trace, record, state, next, &task->log.fault);
}

/* A waker can be quicker than the switch. */
static __always_inline void ptmod_note_waker(const struct ptmod_task_log *log,
					     struct ptmod_record *record)
{
	record->cause = log->woken_by;
	record->tsc = max(log->woken_tsc, log->off_tsc);
	record->wakeup.waker = log->waker;
}

/* @task is back, and its span has just begun. There is room beside the span's last records. */
static __always_inline void ptmod_note_arrival(struct ptmod_ring *ring, struct ptmod_task *task)
{
	struct ptmod_task_log *log = &task->log;
	struct ptmod_record *record;

	/* For a task that could have run all along, its BEGIN says all. */
	if (log->slept && log->woken_by) {
		record = &ring->records[ring->record_head++ & ring->record_mask];
		record->type = PTMOD_RECORD_WAKEUP;
		record->offset = ring->topa.head;
		record->pid = ring->pid;
		record->tid = ring->tid;
		record->wakeup.on_cpu_tsc = 0;
		ptmod_note_waker(log, record);
	}
	log->off_tsc = 0;
	log->woken_by = PTMOD_CAUSE_NONE;
}

#endif
