// SPDX-License-Identifier: GPL-2.0
/*
 * Records who wakes a task, and those of its waits that do not begin and end with a span.
 *
 * The waker of a followed task may run on a CPU where the trace has no ring, so it leaves a note
 * in the task's entry. That needs no lock: the waker holds pi_lock, and a task that slept reads
 * the note only once that wake-up has brought it back. In CPU scope, the waker writes the record.
 */
#include <linux/hardirq.h>

#include "task_log.h"
#include "wait_notes.h"
#include "waits.h"

/* Whether a timer's function is running in a softirq, and in a hardware interrupt. */
static DEFINE_PER_CPU(bool[2], in_timer);
/* In CPU scope, a task's fault is known until another takes one here. */
static DEFINE_PER_CPU(struct ptmod_fault, cpu_fault);

/* Before the probes are attached: they may have been detached while a timer ran. */
void ptmod_waits_reset(void)
{
	unsigned int cpu;

	for_each_possible_cpu(cpu)
		memset(per_cpu_ptr(&in_timer, cpu), 0, sizeof(in_timer));
}

void ptmod_waits_timer(bool runs)
{
	this_cpu_write(in_timer[!!hardirq_count()], runs);
}

/* The current task has taken a page fault in user mode. Interrupts are off. */
void ptmod_waits_fault(const struct pt_regs *regs)
{
	struct ptmod_ring *ring = __this_cpu_read(ptmod_cpu_ring);

	if (ring)
		*(ring->task ? &ring->task->log.fault : this_cpu_ptr(&cpu_fault)) =
			(struct ptmod_fault){ current, regs->ip, ptmod_faults_of(current) };
}

/* The idle task wakes others only on behalf of an interrupt that it has polled for. */
static __always_inline bool task_is_waker(void)
{
	return in_task() && current->pid;
}

static enum ptmod_cause describe_waker(const struct ptmod_trace *trace,
				       struct ptmod_other_task *other)
{
	memset(other, 0, sizeof(*other));
	if (!in_task() && !in_nmi() && this_cpu_read(in_timer[!!hardirq_count()]))
		return PTMOD_CAUSE_BY_TIMER;
	if (in_nmi() || hardirq_count() || (in_task() && !task_is_waker()))
		return PTMOD_CAUSE_BY_INTERRUPT;
	if (current->pid)
		ptmod_describe_task(trace, current, other);
	return in_task() ? PTMOD_CAUSE_BY_TASK : PTMOD_CAUSE_BY_SOFTIRQ;
}

/* Return: a cleared record about @task in a ring of CPU scope, for span_leave(); or NULL. */
static struct ptmod_record *add_for_cpu(struct ptmod_ring *ring, struct task_struct *task,
					enum ptmod_record_type type)
{
	struct ptmod_record *record;

	if (!ptmod_wants_waits(ring->trace) || !task->pid ||
	    (task->flags & PF_KTHREAD && !(ring->trace->ctl & RTIT_CTL_OS)) ||
	    READ_ONCE(ring->busy) || ring->blocked || !ptmod_log_is_on(ring->trace) ||
	    ptmod_span_is_too_long(ring))
		return NULL;
	ptmod_log_refill(ring);
	if (!ptmod_log_has_room(ring))
		return NULL;
	span_enter(ring);
	record = ptmod_ring_add(ring, type, PTMOD_CAUSE_NONE);
	ptmod_trace_task_ids(ring->trace, task, &record->pid, &record->tid);
	return record;
}

static noinline void wake_by_any(struct task_struct *woken)
{
	struct ptmod_task *task;

	ptmod_for_each_entry(task, woken) {
		task->log.woken_tsc = rdtsc();
		task->log.woken_by = describe_waker(task->trace, &task->log.waker);
	}
}

/* The probe of sched_waking for traces of tasks. In the usual case it calls nothing. */
void ptmod_waits_wake_task(void *unused, struct task_struct *woken)
{
	struct ptmod_task *task;

	ptmod_for_each_entry(task, woken) {
		if (unlikely(!task_is_waker() || task->trace->pid_ns != &init_pid_ns)) {
			wake_by_any(woken);
			return;
		}
		ptmod_describe_task(task->trace, current, &task->log.waker);
		task->log.woken_tsc = rdtsc();
		task->log.woken_by = PTMOD_CAUSE_BY_TASK;
	}
}

/* And that for traces of CPUs. */
void ptmod_waits_wake_on_cpu(void *unused, struct task_struct *woken)
{
	struct ptmod_record *record;
	struct ptmod_ring *ring;

	/* It has not left its CPU. Any other is woken with interrupts off. */
	if (woken == current)
		return;
	ring = __this_cpu_read(ptmod_cpu_ring);
	if (!ring || ptmod_follows_tasks(ring->trace))
		return;
	record = add_for_cpu(ring, woken, PTMOD_RECORD_WAKEUP);
	if (!record)
		return;
	record->cause = describe_waker(ring->trace, &record->wakeup.waker);
	span_leave(ring);
}

static void leave_traced_cpu(struct ptmod_ring *ring, unsigned int state, struct task_struct *next)
{
	struct ptmod_record *record =
		state & TASK_DEAD ? NULL : add_for_cpu(ring, current, PTMOD_RECORD_OFF_CPU);

	if (!record)
		return;
	ptmod_note_reason(ring->trace, record, state, next, this_cpu_ptr(&cpu_fault));
	span_leave(ring);
}

/* Return: a cleared record, for ptmod_log_close(); or NULL. */
static struct ptmod_record *add_for_task(struct ptmod_ring *ring, struct ptmod_task *task,
					 enum ptmod_record_type type, enum ptmod_log_place *place)
{
	struct ptmod_record *record;

	*place = ptmod_log_open(ring, task, PTMOD_MISSED_WAITS);
	if (!*place)
		return NULL;
	record = ptmod_log_add(ring, task, *place, type, PTMOD_CAUSE_NONE, rdtsc());
	memset(record->payload, 0, sizeof(record->payload));
	return record;
}

static void leave(struct ptmod_ring *ring, struct ptmod_task *task, unsigned int state,
		  struct task_struct *next)
{
	enum ptmod_log_place place;
	struct ptmod_record *record = add_for_task(ring, task, PTMOD_RECORD_OFF_CPU, &place);

	if (record)
		ptmod_note_departure(task, record, state, next);
	ptmod_log_close(ring, place);
}

static void arrive(struct ptmod_ring *ring, struct ptmod_task *task)
{
	enum ptmod_log_place place = PTMOD_LOG_NOWHERE;
	struct ptmod_task_log *log = &task->log;
	struct ptmod_record *record = NULL;

	if (log->off_tsc && (log->slept || !ring->open))
		record = add_for_task(ring, task, PTMOD_RECORD_WAKEUP, &place);
	if (record)
		record->wakeup.on_cpu_tsc = record->tsc;
	if (record && log->slept && log->woken_by)
		ptmod_note_waker(log, record);
	ptmod_log_close(ring, place);
	log->off_tsc = 0;
	log->woken_by = PTMOD_CAUSE_NONE;
	if (ring->open)
		ptmod_log_catch_up(ring, task);
}

/* Records what ptmod_span_switch() has left. */
void ptmod_waits_switch(struct task_struct *next, unsigned int state)
{
	struct ptmod_ring *ring = __this_cpu_read(ptmod_cpu_ring);
	struct ptmod_task *task;

	if (ring && !ptmod_follows_tasks(ring->trace)) {
		leave_traced_cpu(ring, state, next);
		return;
	}
	ptmod_for_each_entry(task, current) {
		struct ptmod_ring *own = ptmod_this_ring(task->trace);

		if (own && ptmod_wants_waits(task->trace) && !task->log.off_tsc)
			leave(own, task, state, next);
	}
	if (ring && ring->task)
		arrive(ring, ring->task);
}
