// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
#include "util/history.h"

static int compare_moments(const void *left, const void *right)
{
	const struct moment *a = left, *b = right;

	if (a->tsc != b->tsc)
		return a->tsc < b->tsc ? -1 : 1;
	return a->order < b->order ? -1 : a->order > b->order;
}

int histories_add(struct histories *histories, uint64_t key, struct moment moment)
{
	uint64_t *slot = map_insert(&histories->index, key, 0);
	struct history *history;

	if (!slot)
		return -ENOMEM;
	if (!*slot) {
		struct history empty = { .key = key };

		if (vec_push(&histories->all, empty))
			return -ENOMEM;
		*slot = histories->all.len;
	}
	history = &histories->all.at[*slot - 1];
	if (history->moments.len &&
	    compare_moments(&history->moments.at[history->moments.len - 1], &moment) > 0)
		history->unsorted = true;
	return vec_push(&history->moments, moment);
}

void histories_sort(struct histories *histories)
{
	vec_for_each(history, &histories->all) {
		if (history->unsorted)
			vec_sort(&history->moments, compare_moments);
		history->unsorted = false;
	}
}

const struct history *histories_find(const struct histories *histories, uint64_t key)
{
	const uint64_t *slot = map_find(&histories->index, key, 0);
	const struct history *history = slot && *slot ? &histories->all.at[*slot - 1] : NULL;

	return history && history->moments.len ? history : NULL;
}

void histories_free(struct histories *histories)
{
	vec_for_each(history, &histories->all)
		vec_free(&history->moments);
	vec_free(&histories->all);
	map_free(&histories->index);
}

size_t history_rank(const struct history *history, uint64_t tsc, uint64_t order)
{
	const struct moment key = { .tsc = tsc, .order = order };
	size_t low = 0, high = history->moments.len;

	while (low < high) {
		size_t middle = low + (high - low) / 2;

		if (compare_moments(&history->moments.at[middle], &key) <= 0)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

const struct moment *history_at(const struct history *history, uint64_t tsc, uint64_t *until)
{
	size_t next = max_u64(history_rank(history, tsc, UINT64_MAX), 1);

	if (until && next < history->moments.len)
		*until = min_u64(*until, history->moments.at[next].tsc);
	return &history->moments.at[next - 1];
}
