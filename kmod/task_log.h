/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Writing the records of a task's waits and system calls. Call these on the CPU that the task has,
 * is leaving or is getting, with interrupts off.
 */
#ifndef PTMOD_TASK_LOG_H
#define PTMOD_TASK_LOG_H

#include "ring.h"
#include "span.h"
#include "task.h"

/* Where records go, from ptmod_log_open() to ptmod_log_close(). */
enum ptmod_log_place {
	PTMOD_LOG_NOWHERE,
	PTMOD_LOG_RING,
	PTMOD_LOG_QUEUE,
};

enum ptmod_log_place ptmod_log_prepare(struct ptmod_ring *ring, struct ptmod_task *task, u32 what);
void ptmod_log_catch_up(struct ptmod_ring *ring, struct ptmod_task *task);
void ptmod_log_refill(struct ptmod_ring *ring);

static __always_inline bool ptmod_log_is_on(const struct ptmod_trace *trace)
{
	return READ_ONCE(trace->started) && !ptmod_frozen(trace);
}

/* The last eighth of the records is left to the spans, whose loss would cost trace. */
static inline bool ptmod_log_has_room(const struct ptmod_ring *ring)
{
	return ptmod_ring_has_records(ring, (ring->record_mask + 1) / 8);
}

/**
 * ptmod_log_open() - make room for one or two records
 * @ring: this CPU's ring, or NULL
 * @task: whose they are
 * @what: the PTMOD_MISSED_* to report if there is no room
 *
 * Return: where they go.
 */
static __always_inline enum ptmod_log_place ptmod_log_open(struct ptmod_ring *ring,
							   struct ptmod_task *task, u32 what)
{
	/* Short of record_due, the ring has its memory and a quarter of its records. */
	if (unlikely(!ring || ring->record_head >= ring->record_due || task->paused ||
		     task->log.behind || !ptmod_log_is_on(task->trace)))
		return ptmod_log_prepare(ring, task, what);
	span_enter(ring);
	return PTMOD_LOG_RING;
}

/* Return: a record whose payload is the caller's to fill, all of it. */
static __always_inline struct ptmod_record *ptmod_log_add(struct ptmod_ring *ring,
							  struct ptmod_task *task,
							  enum ptmod_log_place place, u16 type,
							  u16 cause, u64 tsc)
{
	struct ptmod_record *record;

	if (likely(place == PTMOD_LOG_RING))
		record = &ring->records[ring->record_head++ & ring->record_mask];
	else
		record = &task->log.queue[task->log.nr_queued++];
	record->type = type;
	record->cause = cause;
	record->offset = ring->topa.head;
	record->tsc = tsc;
	record->pid = task->pid;
	record->tid = task->tid;
	return record;
}

static __always_inline void ptmod_log_close(struct ptmod_ring *ring, enum ptmod_log_place place)
{
	if (likely(place == PTMOD_LOG_RING))
		span_leave(ring);
}

#endif
