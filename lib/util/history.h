/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* Values that change over time, by key. They may be added in any order. A zeroed one is empty. */
#ifndef PTMOD_UTIL_HISTORY_H
#define PTMOD_UTIL_HISTORY_H

#include "util/map.h"
#include "util/vec.h"

struct moment {
	uint64_t tsc;
	uint64_t order; /* of adding; breaks ties */
	union {
		uint64_t number;
		void *pointer;
	};
};

struct history {
	uint64_t key;
	VEC(struct moment) moments;
	bool unsorted;
};

struct histories {
	VEC(struct history) all;
	struct map index;
};

int histories_add(struct histories *histories, uint64_t key, struct moment moment);

/* Call this between adding and looking up. */
void histories_sort(struct histories *histories);

/* Valid until the next addition; NULL if @key has no moment. */
const struct history *histories_find(const struct histories *histories, uint64_t key);

void histories_free(struct histories *histories);

/* How many moments come at or before (@tsc, @order). */
size_t history_rank(const struct history *history, uint64_t tsc, uint64_t order);

/*
 * The last moment at or before @tsc, or else the first. Lowers *@until, if that is not NULL, to
 * the time of the next.
 */
const struct moment *history_at(const struct history *history, uint64_t tsc, uint64_t *until);

#endif
