// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * A branch counts once its target has run in the same thread. Interrupts, signals and system calls
 * set the thread's position aside until it comes back, so they add no branch and split no range.
 * Nothing is counted across a gap.
 */
#include "analysis/branch_counts.h"

#define MAX_SUSPENDED 8

/* A zeroed one is nowhere. */
struct position {
	const struct ptmod_mapping *mapping;
	uint64_t start; /* the ip at which the range began */
	uint64_t source; /* the ip of a taken branch whose target has not run yet; or 0 */
	uint64_t next; /* the ip that must come next, if it is known */
};

struct thread {
	struct position now, suspended[MAX_SUSPENDED];
	size_t nr_suspended;
	bool synced; /* it has run since the last gap, so code that it enters is truly entered */
};

struct walk {
	struct branch_counts *counts;
	struct ptmod_trace *trace;
	struct map thread_index;
	VEC(struct thread) threads;
	const struct ptmod_mapping *mapping;
	uint32_t mapping_number;
	bool out_of_memory;
};

static uint64_t address_in(const struct ptmod_mapping *mapping, uint64_t ip)
{
	return ip == BRANCH_OUTSIDE ? ip : ip - mapping->bias;
}

static void count(struct walk *walk, const struct ptmod_mapping *mapping, bool range, uint64_t from,
		  uint64_t to)
{
	struct object_branches *object = vec_slot(&walk->counts->objects, mapping->object->index);
	uint64_t *slot = NULL;

	if (object)
		slot = map_insert(range ? &object->ranges : &object->branches,
				  address_in(mapping, from), address_in(mapping, to));
	if (!slot) {
		walk->out_of_memory = true;
		return;
	}
	++*slot;
	object->object = mapping->object;
	object->total += !range;
}

static void suspend(struct thread *thread, uint64_t ip)
{
	if (thread->now.mapping && ip) {
		if (thread->nr_suspended == MAX_SUSPENDED)
			memmove(thread->suspended, thread->suspended + 1,
				--thread->nr_suspended * sizeof(thread->now));
		thread->now.next = ip;
		thread->suspended[thread->nr_suspended++] = thread->now;
	}
	thread->now = (struct position){ 0 };
}

static void resume(struct thread *thread, uint64_t ip)
{
	for (size_t i = thread->nr_suspended; i--;) {
		if (thread->suspended[i].next == ip) {
			thread->now = thread->suspended[i];
			thread->nr_suspended = i;
			return;
		}
	}
}

static void arrive(struct walk *walk, struct thread *thread, const struct ptmod_mapping *mapping,
		   uint64_t ip)
{
	struct position *now = &thread->now;

	if (now->next && now->next != ip)
		*now = (struct position){ 0 };
	if (!now->mapping)
		resume(thread, ip);
	if (now->mapping && now->mapping->object == mapping->object) {
		if (!now->source)
			return;
		count(walk, mapping, false, now->source, ip);
	} else {
		if (now->mapping && now->source)
			count(walk, now->mapping, false, now->source, BRANCH_OUTSIDE);
		if (thread->synced)
			count(walk, mapping, false, BRANCH_OUTSIDE, ip);
	}
	*now = (struct position){ .mapping = mapping, .start = ip };
	thread->synced = true;
}

static void take_block(struct walk *walk, struct thread *thread, const struct ptmod_block *block)
{
	uint64_t last = ptmod_block_last_ip(block), end = block->ip + block->nr_bytes;
	uint8_t class = block->last_class;

	if (block->mapping != walk->mapping_number) {
		walk->mapping = ptmod_mapping_get(walk->trace, block->mapping);
		walk->mapping_number = block->mapping;
	}
	if (!walk->mapping) {
		suspend(thread, 0);
		return;
	}
	arrive(walk, thread, walk->mapping, block->ip);
	thread->now.next = end;
	if (class >= PTMOD_CLASS_FAR_CALL && class <= PTMOD_CLASS_FAR_JUMP) {
		suspend(thread, class == PTMOD_CLASS_FAR_CALL ? end : 0);
	} else if (class == PTMOD_CLASS_COND &&
		   !(block->flags & (PTMOD_BLOCK_TAKEN | PTMOD_BLOCK_NOT_TAKEN))) {
		suspend(thread, 0);
	} else if (class == PTMOD_CLASS_JUMP || class == PTMOD_CLASS_CALL ||
		   class == PTMOD_CLASS_RETURN || block->flags & PTMOD_BLOCK_TAKEN) {
		count(walk, walk->mapping, true, thread->now.start, last);
		thread->now.source = last;
		thread->now.next = block->target;
	}
}

static void take_event(struct walk *walk, struct thread *thread, const struct ptmod_event *event)
{
	switch (event->type) {
	case PTMOD_EVENT_GAP:
		*thread = (struct thread){ 0 };
		break;
	case PTMOD_EVENT_INTERRUPT:
	case PTMOD_EVENT_ASYNC_DISABLED:
		suspend(thread, event->ip);
		break;
	case PTMOD_EVENT_DISABLED:
		/* It has left an address filter. */
		if (thread->now.source)
			count(walk, thread->now.mapping, false, thread->now.source, BRANCH_OUTSIDE);
		fallthrough;
	case PTMOD_EVENT_TSX_ABORT:
	case PTMOD_EVENT_STOP:
		suspend(thread, 0);
		break;
	default:
		break;
	}
}

/* Idle tasks, and threads that are not known, are told apart by their stream. */
static struct thread *thread_of(struct walk *walk, const struct ptmod_context *context)
{
	uint64_t *index = map_insert(&walk->thread_index, (uint32_t)context->tid,
				     context->tid > 0 ? context->guest : 2 + context->stream);

	if (index && !*index)
		*index = walk->thread_index.len;
	return index ? vec_slot(&walk->threads, *index - 1) : NULL;
}

int branch_counts_gather(struct branch_counts *counts, struct ptmod_trace *trace,
			 struct ptmod_flow *flow, struct ptmod_error *err)
{
	struct walk walk = { .counts = counts, .trace = trace };
	const struct ptmod_step *step;
	int status;

	while ((status = ptmod_flow_next(flow, &step, err)) > 0) {
		struct thread *thread = thread_of(&walk, step->context);

		if (thread && step->event)
			take_event(&walk, thread, step->event);
		for (size_t i = 0; thread && i < step->nr_blocks; i++)
			take_block(&walk, thread, step->blocks[i]);
		if (!thread || walk.out_of_memory) {
			status = error_nomem(err);
			break;
		}
	}
	map_free(&walk.thread_index);
	vec_free(&walk.threads);
	return status;
}

void branch_counts_free(struct branch_counts *counts)
{
	vec_for_each(object, &counts->objects) {
		map_free(&object->branches);
		map_free(&object->ranges);
	}
	vec_free(&counts->objects);
}
