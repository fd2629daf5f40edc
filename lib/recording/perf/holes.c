// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * A ring's own gap stands where its trace goes on. That is too late for a thread that has moved
 * to another CPU meanwhile, and a pause leaves no gap in the ring at all. So each thread is followed
 * from ring to ring, and a hole is marked at the time when it opens.
 *
 * In doubt there is a mark: a needless gap is allowed, a missing one is not.
 */
#include "recording/perf/holes.h"

#define MAX_CHANGES (1 << 28)

struct ring {
	int32_t pid, tid; /* who runs */
	int32_t last_actor; /* the thread that last paused or resumed it */
	bool per_task; /* each task has an event of its own, and so its own pause */
	bool lost, paused, was_paused, was_resumed;
};

struct thread {
	struct trace_span unmarked; /* the hole that it is in, unless the ring's gap will do */
	size_t ring; /* the last that it wrote to, plus 1 */
	bool in_hole;
	bool traced; /* before: what precedes a thread's first trace is no hole */
};

struct walk {
	const struct holes *holes;
	VEC(struct ring) rings;
	VEC(struct thread) threads;
	struct map ring_index, thread_index;
	VEC(struct trace_span) marks;
	bool out_of_memory;
};

int holes_note(struct holes *holes, const struct aux *aux, struct ring_change change,
	       struct ptmod_error *err)
{
	if (holes->changes.len == MAX_CHANGES)
		return perf_error_limit(aux->file, "switches and pauses", MAX_CHANGES, err);
	change.order = holes->changes.len;
	return vec_push(&holes->changes, change) ? error_nomem(err) : 0;
}

static struct ring *ring_of(struct walk *walk, int32_t cpu, int32_t tid)
{
	uint64_t *slot = map_insert(&walk->ring_index, cpu < 0 ? -1 : cpu, cpu < 0 ? tid : -1);
	struct ring fresh = { -1, cpu < 0 ? tid : -1, -1, .paused = walk->holes->starts_paused };

	if (!slot || (!*slot && vec_push(&walk->rings, fresh)))
		return NULL;
	*slot = *slot ?: walk->rings.len;
	return &walk->rings.at[*slot - 1];
}

static struct thread *thread_of(struct walk *walk, int32_t tid)
{
	uint64_t *slot = map_insert(&walk->thread_index, tid, 0);

	if (!slot)
		return NULL;
	*slot = *slot ?: walk->threads.len + 1;
	return vec_slot(&walk->threads, *slot - 1);
}

static void mark(struct walk *walk, struct trace_span *hole)
{
	if (hole->loss && vec_push(&walk->marks, *hole))
		walk->out_of_memory = true;
	hole->loss = TRACE_LOSS_NONE;
}

/* The kernel hands events on between related tasks, so only a task's own last word is sure. */
static bool is_in_doubt(const struct walk *walk, const struct ring *ring)
{
	if (!ring->per_task || ring->last_actor == ring->tid)
		return false;
	return walk->holes->starts_paused ? ring->was_resumed : ring->was_paused;
}

static void follow(struct walk *walk, const struct ring *ring, struct thread *thread, uint64_t tsc)
{
	struct trace_span hole = {
		.tsc = tsc, .pid = ring->pid, .tid = ring->tid, .loss = TRACE_LOSS_PAUSED
	};
	bool doubt = is_in_doubt(walk, ring), paused = ring->paused && !doubt;

	if (!ring->lost || paused)
		mark(walk, &thread->unmarked);
	if (!thread->in_hole && (paused || (doubt && !ring->lost))) {
		mark(walk, &hole);
	} else if (!thread->in_hole && ring->lost && thread->traced) {
		hole.loss = TRACE_LOSS_RING_FULL;
		thread->unmarked = hole;
	}
	thread->in_hole = paused || ring->lost;
	thread->traced |= !thread->in_hole;
}

static int apply(struct walk *walk, const struct ring_change *change)
{
	struct ring *ring = ring_of(walk, change->cpu, change->tid);
	struct thread *thread;
	size_t number;

	if (!ring)
		return -ENOMEM;
	if (change->kind == RING_SWITCH) {
		ring->pid = change->pid;
		ring->tid = change->tid;
	} else if (change->kind == RING_PAUSE || change->kind == RING_RESUME) {
		ring->paused = change->kind == RING_PAUSE;
		ring->was_paused |= ring->paused;
		ring->was_resumed |= !ring->paused;
		ring->last_actor = ring->tid;
	} else {
		ring->lost = change->kind == RING_LOSS_BEGINS;
	}
	thread = thread_of(walk, ring->tid);
	if (!thread)
		return -ENOMEM;
	number = ring - walk->rings.at + 1;
	if (change->kind == RING_SWITCH || !thread->ring)
		thread->ring = number;
	if (thread->ring != number)
		return 0;
	/* The ring's own gap stands here, and is this thread's. */
	if (change->kind == RING_LOSS_ENDS)
		thread->unmarked.loss = TRACE_LOSS_NONE;
	follow(walk, ring, thread, change->tsc);
	return walk->out_of_memory ? -ENOMEM : 0;
}

static int note_losses(struct holes *holes, const struct aux *aux,
		       const struct trace_stream *stream, struct ptmod_error *err)
{
	struct ring_change change = { .cpu = stream->cpu };
	int status = 0;

	vec_for_each(span, &stream->spans) {
		if (status || !span->loss)
			continue;
		change.kind = RING_LOSS_BEGINS;
		change.tsc = span == stream->spans.at ? 0 : span[-1].end_tsc ?: span[-1].tsc;
		change.tsc = span->size ? min_u64(change.tsc, span->tsc) : change.tsc;
		status = holes_note(holes, aux, change, err);
		change.kind = RING_LOSS_ENDS;
		change.tsc = span->tsc;
		if (!status && span->size)
			status = holes_note(holes, aux, change, err);
	}
	return status;
}

static int compare_changes(const void *left, const void *right)
{
	const struct ring_change *a = left, *b = right;

	return compare_u64(a->tsc, b->tsc) ?: compare_u64(a->order, b->order);
}

static int compare_marks(const void *left, const void *right)
{
	const struct trace_span *a = left, *b = right;

	return compare_u64(a->tsc, b->tsc) ?: compare_u64(a->tid, b->tid);
}

/* A ring without trace has no stream for its losses. Our own exports keep their marks so. */
static void mark_losses(struct walk *walk, const struct aux_queue *queue)
{
	vec_for_each(loss, &queue->losses)
		mark(walk, &(struct trace_span){ .tsc = loss->tsc,
						 .pid = loss->pid,
						 .tid = loss->tid,
						 .loss = TRACE_LOSS_RING_FULL });
}

static int find_marks(struct walk *walk, const struct aux *aux)
{
	vec_for_each(queue, &aux->queues) {
		struct ring *ring = ring_of(walk, queue->cpu, queue->tid);

		if (!ring)
			return -ENOMEM;
		if (!queue->buffers.len)
			mark_losses(walk, queue);
		ring->per_task = queue->shared;
		if (queue->owner_tid >= 0) {
			ring->pid = queue->owner_pid;
			ring->tid = queue->owner_tid;
		}
	}
	vec_for_each(change, &walk->holes->changes) {
		if (apply(walk, change))
			return -ENOMEM;
	}
	/* A hole that never closes is marked too, unless the ring ends with a gap of its own. */
	vec_for_each(thread, &walk->threads) {
		if (thread->ring && !walk->rings.at[thread->ring - 1].lost)
			mark(walk, &thread->unmarked);
	}
	vec_sort(&walk->marks, compare_marks);
	return walk->out_of_memory ? -ENOMEM : 0;
}

static int add_marks(const struct walk *walk, struct ptmod_trace *trace, uint32_t setup,
		     struct ptmod_error *err)
{
	int stream = walk->marks.len ? trace_add_stream(trace, -1, err) : 0;
	int status = stream < 0 ? stream : 0;

	vec_for_each(span, &walk->marks) {
		span->setup = setup;
		span->end_tsc = span->tsc;
		status = status ?: trace_add_span(trace, stream, span, err);
	}
	return status;
}

int holes_publish(struct holes *holes, const struct aux *aux, struct ptmod_trace *trace,
		  uint32_t setup, struct ptmod_error *err)
{
	bool pauses = holes->starts_paused || holes->may_pause;
	size_t nr_changes = holes->changes.len;
	struct walk walk = { .holes = holes };
	int status = 0;

	for (size_t i = 0; !status && i < trace->streams.len; i++) {
		if (pauses && !holes->has_pause_samples)
			status = pauses_find(holes, aux, trace, i, err);
		if (!status && aux->queues.at[i].owner_tid == TRACE_TID_BY_TIME)
			status = note_losses(holes, aux, &trace->streams.at[i], err);
	}
	if (!status && (pauses || aux->nr_losses || holes->changes.len > nr_changes)) {
		vec_sort(&holes->changes, compare_changes);
		status = find_marks(&walk, aux) ? error_nomem(err) :
						  add_marks(&walk, trace, setup, err);
	}
	vec_free(&holes->changes);
	vec_free(&walk.rings);
	vec_free(&walk.threads);
	vec_free(&walk.marks);
	map_free(&walk.ring_index);
	map_free(&walk.thread_index);
	return status;
}
