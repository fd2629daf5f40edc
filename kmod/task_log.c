// SPDX-License-Identifier: GPL-2.0
/*
 * What becomes of a task's records of waits and system calls when they cannot go straight into the
 * ring. They need no open span.
 *
 * While a ring on demand lacks its memory, a few wait in the task's entry. Any other that cannot
 * be written is noted, and a MISSED record tells of it before the task's next.
 */
#include "task_log.h"

/* Takes back the records that the reader has freed. Only that touches the MSRs. */
void ptmod_log_refill(struct ptmod_ring *ring)
{
	if (ring->record_head < ring->record_due)
		return;
	if (ring->open) {
		ptmod_span_interrupt(ring);
		return;
	}
	span_enter(ring);
	ptmod_ring_refill(ring, false);
	span_leave(ring);
}

static enum ptmod_log_place log_miss(struct ptmod_task_log *log, u32 what)
{
	log->missed_until = rdtsc();
	if (!log->missed)
		log->missed_since = log->missed_until;
	log->missed |= what;
	log->behind = true;
	return PTMOD_LOG_NOWHERE;
}

static void log_write_queue(struct ptmod_ring *ring, struct ptmod_task_log *log)
{
	for (u32 i = 0; i < log->nr_queued; i++) {
		log->queue[i].offset = ring->topa.head;
		ring->records[ring->record_head++ & ring->record_mask] = log->queue[i];
	}
	log->nr_queued = 0;
	ring->arguments_span = 0;
}

/* Write what is queued or was missed. Wherever a span has had room to begin, the latter fits. */
void ptmod_log_catch_up(struct ptmod_ring *ring, struct ptmod_task *task)
{
	struct ptmod_task_log *log = &task->log;
	struct ptmod_record *record;

	if (!log->behind || task->paused || !ptmod_log_is_on(task->trace) ||
	    !ptmod_ring_has_records(ring, 3))
		return;
	span_enter(ring);
	if (log->nr_queued && ptmod_log_has_room(ring)) {
		log_write_queue(ring, log);
	} else if (log->nr_queued) {
		log_miss(log, PTMOD_MISSED_WAITS | PTMOD_MISSED_SYSCALLS);
		log->missed_since = min(log->missed_since, log->queue[0].tsc);
		log->nr_queued = 0;
	}
	if (log->missed) {
		record = ptmod_log_add(ring, task, PTMOD_LOG_RING, PTMOD_RECORD_MISSED,
				       PTMOD_CAUSE_NONE, log->missed_until);
		memset(record->payload, 0, sizeof(record->payload));
		record->missed.since_tsc = log->missed_since;
		record->missed.what = log->missed;
	}
	log->missed = 0;
	log->behind = false;
	span_leave(ring);
}

/* The slow path of ptmod_log_open(). */
enum ptmod_log_place ptmod_log_prepare(struct ptmod_ring *ring, struct ptmod_task *task, u32 what)
{
	struct ptmod_task_log *log = &task->log;

	/* The task's next BEGIN tells of its waiting for the reader. */
	if (task->paused & (PTMOD_PAUSED_HELD | PTMOD_PAUSED_NOTICE))
		return PTMOD_LOG_NOWHERE;
	if (!ring || task->paused || !ptmod_log_is_on(task->trace))
		return log_miss(log, what);
	if (!ptmod_ring_has_memory(ring)) {
		if (log->nr_queued + 2 > ARRAY_SIZE(log->queue))
			return log_miss(log, what);
		log->behind = true;
		return PTMOD_LOG_QUEUE;
	}
	ptmod_log_refill(ring);
	if (!ptmod_log_has_room(ring))
		return log_miss(log, what);
	ptmod_log_catch_up(ring, task);
	span_enter(ring);
	return PTMOD_LOG_RING;
}
