// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * Additions only append, and note when they break the order; sideband is nearly sorted already, so
 * most histories never need a sort.
 */
#include "util/history.h"
#include "util/search.h"

int history_entry_compare(const void *left, const void *right)
{
	const struct history_entry *a = left, *b = right;

	if (a->tsc != b->tsc)
		return a->tsc < b->tsc ? -1 : 1;
	return a->order < b->order ? -1 : a->order > b->order;
}

int histories_add(struct histories *histories, uint64_t key, struct history_entry entry)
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
	if (history->entries.len &&
	    history_entry_compare(&history->entries.at[history->entries.len - 1], &entry) > 0)
		history->unsorted = true;
	return vec_push(&history->entries, entry);
}

void histories_sort(struct histories *histories)
{
	vec_for_each(history, &histories->all) {
		if (history->unsorted)
			vec_sort(&history->entries, history_entry_compare);
		history->unsorted = false;
	}
}

const struct history *histories_find(const struct histories *histories, uint64_t key)
{
	const uint64_t *slot = map_find(&histories->index, key, 0);
	const struct history *history = slot && *slot ? &histories->all.at[*slot - 1] : NULL;

	return history && history->entries.len ? history : NULL;
}

void histories_free(struct histories *histories)
{
	vec_for_each(history, &histories->all)
		vec_free(&history->entries);
	vec_free(&histories->all);
	map_free(&histories->index);
}

size_t history_rank(const struct history *history, uint64_t tsc, uint64_t order)
{
	const struct history_entry key = { .tsc = tsc, .order = order };

	return partition_point(i, 0, history->entries.len,
			       history_entry_compare(&history->entries.at[i], &key) <= 0);
}

const struct history_entry *history_at(const struct history *history, uint64_t tsc, uint64_t *until)
{
	size_t next = max_u64(history_rank(history, tsc, UINT64_MAX), 1);

	if (until && next < history->entries.len)
		*until = min_u64(*until, history->entries.at[next].tsc);
	return &history->entries.at[next - 1];
}
