// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
#include "capture/live/order.h"

static void add_buffer(struct order_lane *lane, struct buffer *buffer)
{
	buffer->next = NULL;
	*(lane->first ? &lane->last->next : &lane->first) = buffer;
	lane->last = buffer;
	vec_for_each(stretch, &buffer->stretches)
		lane->reached_tsc = max_u64(lane->reached_tsc,
					    max_u64(stretch->span.tsc, stretch->span.end_tsc));
}

/* The caller holds the feed's lock. */
static int take_news(struct order *order)
{
	struct feed *feed = order->feed;

	for (size_t i = 0; i < feed->lanes.len; i++) {
		if (i == order->lanes.len && vec_push(&order->lanes, (struct order_lane){ 0 }))
			return -ENOMEM;
		order->lanes.at[i].settled_ns = feed->lanes.at[i].settled_ns;
	}
	while (feed->first) {
		struct buffer *buffer = feed->first;

		feed->first = buffer->next;
		add_buffer(&order->lanes.at[buffer->stream], buffer);
	}
	order->news = feed->news;
	order->closed = feed->closed;
	return 1;
}

int order_collect(struct order *order)
{
	struct feed *feed = order->feed;
	int status;

	if (order->closed)
		return 0;
	pthread_mutex_lock(&feed->lock);
	while (order->news == feed->news && !feed->closed)
		pthread_cond_wait(&feed->filled, &feed->lock);
	status = take_news(order);
	pthread_mutex_unlock(&feed->lock);
	return status;
}

static void give_back_first(struct order *order, struct order_lane *lane)
{
	struct buffer *buffer = lane->first;

	lane->first = buffer->next;
	lane->next = 0;
	feed_give_back(order->feed, buffer);
}

static const struct stretch *head_of(const struct order_lane *lane)
{
	return &lane->first->stretches.at[lane->next];
}

/* A lane with no buffer in hand has a reader that is not held up, so its news will come. */
static bool may_go(const struct order *order, const struct stretch *stretch)
{
	vec_for_each(lane, &order->lanes) {
		if (lane->reached_tsc < stretch->span.tsc && lane->settled_ns <= stretch->seen_ns &&
		    !lane->first)
			return order->closed;
	}
	return true;
}

const struct stretch *order_next(struct order *order, const struct buffer **buffer)
{
	struct order_lane *earliest = NULL;
	const struct stretch *stretch;

	vec_for_each(lane, &order->lanes) {
		while (lane->first && lane->next == lane->first->stretches.len)
			give_back_first(order, lane);
		if (lane->first &&
		    (!earliest || head_of(lane)->span.tsc < head_of(earliest)->span.tsc))
			earliest = lane;
	}
	if (!earliest || !may_go(order, head_of(earliest)))
		return NULL;
	stretch = head_of(earliest);
	*buffer = earliest->first;
	earliest->next++;
	return stretch;
}

void order_fini(struct order *order)
{
	vec_for_each(lane, &order->lanes) {
		while (lane->first)
			give_back_first(order, lane);
	}
	vec_free(&order->lanes);
}
