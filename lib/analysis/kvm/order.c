// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * Orders events as perf does. A round reads each ring once, so at its end nothing can still come
 * that is older than the newest event of the round before.
 */
#include "analysis/kvm/order.h"

/* More than one CPU's ring would hold: a file that is in order this far has been sorted. */
#define SORTED_ENOUGH (256 << 10)

static size_t run_end(const struct kvm_event *events, size_t start, size_t count)
{
	size_t end = min_u64(start + 1, count);

	while (end < count && events[end - 1].time <= events[end].time)
		end++;
	return end;
}

static void merge(const struct kvm_event *left, const struct kvm_event *middle,
		  const struct kvm_event *end, struct kvm_event *to)
{
	const struct kvm_event *right = middle;

	while (left < middle && right < end)
		*to++ = right->time < left->time ? *right++ : *left++;
	to = mempcpy(to, left, (middle - left) * sizeof(*to));
	memcpy(to, right, (end - right) * sizeof(*to));
}

/*
 * Each ring's events are in order already, so a few passes over these runs do. Events of one time
 * must keep their order, which qsort(3) does not promise.
 */
static int sort(struct order *order)
{
	size_t count = order->waiting.len;

	if (order->unsorted && vec_reserve(&order->spare, count))
		return -ENOMEM;
	while (order->unsorted) {
		struct kvm_event *from = order->waiting.at;
		size_t room = order->waiting.cap;

		order->unsorted = false;
		for (size_t start = 0, end; start < count; start = end) {
			size_t middle = run_end(from, start, count);

			end = run_end(from, middle, count);
			merge(from + start, from + middle, from + end, order->spare.at + start);
			order->unsorted |= start != 0;
		}
		order->waiting.at = order->spare.at;
		order->waiting.cap = order->spare.cap;
		order->spare.at = from;
		order->spare.cap = room;
	}
	return 0;
}

/* Passes on at most @limit events, none newer than @time. */
static int release(struct order *order, size_t limit, uint64_t time, struct ptmod_error *err)
{
	size_t done = 0;
	int status = 0;

	if (sort(order))
		return error_nomem(err);
	while (!status && done < limit && order->waiting.at[done].time <= time)
		status = order->take(order->arg, &order->waiting.at[done++], err);
	order->waiting.len -= done;
	if (done)
		memmove(order->waiting.at, order->waiting.at + done,
			order->waiting.len * sizeof(*order->waiting.at));
	return status;
}

int order_add(struct order *order, const struct kvm_event *event, struct ptmod_error *err)
{
	size_t count = order->waiting.len;

	if (count && event->time < order->waiting.at[count - 1].time) {
		order->unsorted = true;
		order->ever_unsorted = true;
	}
	order->newest = max_u64(order->newest, event->time);
	if (vec_push(&order->waiting, *event))
		return error_nomem(err);
	if (order->waiting.len < (order->ever_unsorted ? ORDER_MAX_WAITING : SORTED_ENOUGH))
		return 0;
	return release(order, order->waiting.len / 2, UINT64_MAX, err);
}

int order_end_round(struct order *order, struct ptmod_error *err)
{
	uint64_t settled = order->newest_before;

	order->newest_before = order->newest;
	return release(order, order->waiting.len, settled, err);
}

int order_flush(struct order *order, struct ptmod_error *err)
{
	return release(order, order->waiting.len, UINT64_MAX, err);
}

void order_free(struct order *order)
{
	vec_free(&order->waiting);
	vec_free(&order->spare);
}
