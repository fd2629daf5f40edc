/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* Values that change over time, by key. They may be added in any order. A zeroed one is empty. */
#ifndef PTMOD_UTIL_HISTORY_H
#define PTMOD_UTIL_HISTORY_H

#include "util/map.h"
#include "util/vec.h"

struct history_entry {
	uint64_t tsc;
	uint64_t order; /* of adding; breaks ties */
	union {
		uint64_t number;
		void *pointer;
	};
};

struct history {
	uint64_t key;
	VEC(struct history_entry) entries;
	bool unsorted;
};

struct histories {
	VEC(struct history) all;
	struct map index;
};

/* By time and then by order, as for qsort(). */
int history_entry_compare(const void *left, const void *right);

int histories_add(struct histories *histories, uint64_t key, struct history_entry entry);

/* Call this between adding and looking up. */
void histories_sort(struct histories *histories);

/* Valid until the next addition; NULL if @key has no entries. */
const struct history *histories_find(const struct histories *histories, uint64_t key);

void histories_free(struct histories *histories);

/* How many entries come at or before (@tsc, @order). */
size_t history_rank(const struct history *history, uint64_t tsc, uint64_t order);

/*
 * The last entry at or before @tsc, or else the first. Lowers *@until, if that is not NULL, to
 * the time of the next.
 */
const struct history_entry *history_at(const struct history *history, uint64_t tsc,
				       uint64_t *until);

#endif
