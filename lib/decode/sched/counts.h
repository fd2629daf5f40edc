/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* Execution counts by instruction, sorted by address and mapping. A zeroed list is empty. */
#ifndef PTMOD_DECODE_SCHED_COUNTS_H
#define PTMOD_DECODE_SCHED_COUNTS_H

#include <ptmod/decode.h>

#include "decode/cache/nodes.h"
#include "util/arena.h"

struct counts {
	struct arena arena;
	size_t len;
};

static inline struct ptmod_count *counts_at(const struct counts *counts)
{
	return counts->arena.at;
}

struct counts_taker {
	ptmod_counts_fn *take;
	void *arg;
};

/* Gives @taker the counts of the caches' nodes, which keep them. Returns 0 or -ENOMEM. */
int counts_list(struct cache *const *caches, size_t nr_caches, const struct counts_taker *taker);

/* Moves the counts of a cache's nodes into the list. Like the next, returns 0 or -ENOMEM. */
int counts_collect(struct counts *counts, struct cache *cache);

/* Adds rows that are in any order. */
int counts_add(struct counts *counts, const struct ptmod_count *rows, size_t len);

/* Moves @more into @counts. */
int counts_merge(struct counts *counts, struct counts *more);

void counts_free(struct counts *counts);

#endif
