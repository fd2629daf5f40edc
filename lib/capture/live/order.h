/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/*
 * The queue's parts in an order that keeps each thread's. A thread moves between CPUs, so a
 * part waits until every other CPU's reader has passed the moment at which it began.
 */
#ifndef PTMOD_CAPTURE_LIVE_ORDER_H
#define PTMOD_CAPTURE_LIVE_ORDER_H

#include "capture/live/buffer_queue.h"

struct order_producer {
	struct buffer *first, *last;
	size_t next; /* part of @first */
	uint64_t reached_tsc; /* the latest time in all that it has brought */
	uint64_t settled_ns; /* as in its struct producer */
};

/* Zero all but @queue to begin. */
struct order {
	struct buffer_queue *queue;
	VEC(struct order_producer) producers;
	uint64_t generation; /* the queue's, when it was last looked at */
	bool closed;
};

/* Takes what is queued, under the pool's lock. Returns 1, 0 if nothing is new, or -ENOMEM. */
int order_collect(struct order *order);

/* The next part, or NULL if none may go yet. It and *@buffer last until the next call. */
const struct span_part *order_next(struct order *order, const struct buffer **buffer);

/* Gives back the buffers that it still has. */
void order_fini(struct order *order);

#endif
