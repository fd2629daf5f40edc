/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/*
 * The feed's stretches in an order that keeps each thread's. A thread moves between CPUs, so a
 * stretch waits until every other CPU's reader has passed the moment at which it began.
 */
#ifndef PTMOD_CAPTURE_LIVE_ORDER_H
#define PTMOD_CAPTURE_LIVE_ORDER_H

#include "capture/live/feed.h"

struct order_lane {
	struct buffer *first, *last;
	size_t next; /* stretch of @first */
	uint64_t reached_tsc; /* the latest time in all that it has brought */
	uint64_t settled_ns; /* as in its struct lane */
};

/* Zero all but @feed to begin. */
struct order {
	struct feed *feed;
	VEC(struct order_lane) lanes;
	uint64_t news; /* the feed's, when it was last looked at */
	bool closed;
};

/* Waits for news from the readers. Returns 1, 0 if there will be no more, or -ENOMEM. */
int order_collect(struct order *order);

/* The next stretch, or NULL if none may go yet. It and *@buffer last until the next call. */
const struct stretch *order_next(struct order *order, const struct buffer **buffer);

/* Gives back the buffers that it still has. */
void order_fini(struct order *order);

#endif
