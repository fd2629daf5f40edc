// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/* Runs on the one worker that makes steps. It keeps each buffer until its last part has gone. */
#include "capture/live/order.h"

static void add_buffer(struct order_producer *producer, struct buffer *buffer)
{
	buffer->next = NULL;
	*(producer->first ? &producer->last->next : &producer->first) = buffer;
	producer->last = buffer;
	vec_for_each(part, &buffer->parts)
		producer->reached_tsc =
			max_u64(producer->reached_tsc, max_u64(part->span.tsc, part->span.end_tsc));
}

int order_collect(struct order *order)
{
	struct buffer_queue *queue = order->queue;

	if (order->generation == queue->generation && order->closed == queue->pool.stopping)
		return 0;
	for (size_t i = 0; i < queue->producers.len; i++) {
		if (i == order->producers.len &&
		    vec_push(&order->producers, (struct order_producer){ 0 }))
			return -ENOMEM;
		order->producers.at[i].settled_ns = queue->producers.at[i].settled_ns;
	}
	for (struct buffer *buffer; (buffer = buffer_queue_take(queue));)
		add_buffer(&order->producers.at[buffer->stream], buffer);
	order->generation = queue->generation;
	order->closed = queue->pool.stopping;
	return 1;
}

static void give_back_first(struct order *order, struct order_producer *producer)
{
	struct buffer *buffer = producer->first;

	producer->first = buffer->next;
	producer->next = 0;
	buffer_queue_give_back(order->queue, buffer);
}

static const struct span_part *head_of(const struct order_producer *producer)
{
	return &producer->first->parts.at[producer->next];
}

/* A producer with no buffer in hand has a reader that is not held up, so it will be heard from. */
static bool may_go(const struct order *order, const struct span_part *part)
{
	vec_for_each(producer, &order->producers) {
		if (producer->reached_tsc < part->span.tsc &&
		    producer->settled_ns <= part->seen_ns && !producer->first)
			return order->closed;
	}
	return true;
}

const struct span_part *order_next(struct order *order, const struct buffer **buffer)
{
	struct order_producer *earliest = NULL;
	const struct span_part *part;

	vec_for_each(producer, &order->producers) {
		while (producer->first && producer->next == producer->first->parts.len)
			give_back_first(order, producer);
		if (producer->first &&
		    (!earliest || head_of(producer)->span.tsc < head_of(earliest)->span.tsc))
			earliest = producer;
	}
	if (!earliest || !may_go(order, head_of(earliest)))
		return NULL;
	part = head_of(earliest);
	*buffer = earliest->first;
	earliest->next++;
	return part;
}

void order_fini(struct order *order)
{
	vec_for_each(producer, &order->producers) {
		while (producer->first)
			give_back_first(order, producer);
	}
	vec_free(&order->producers);
}
