/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* All that one thread has learnt of the code. It serves either flows or counts, never both. */
#ifndef PTMOD_DECODE_CACHE_CODE_CACHE_H
#define PTMOD_DECODE_CACHE_CODE_CACHE_H

#include <ptmod/decode.h>

#include "decode/cache/runs.h"

struct worker {
	struct cache cache;
	struct runs runs;
	uint64_t ceiling;
	uint64_t generation; /* of the image, when the cache was last emptied */
	uint64_t flushes;
	uint64_t bytes_reviewed;
	bool mostly_dead;
};

/* Takes a caller's options, refuses what is wrong in them, and fills in the defaults. */
int decode_opts_import(struct ptmod_decode_opts *ours, const struct ptmod_decode_opts *theirs,
		       struct ptmod_error *err);

/* A worker must not move. These two return 0 or -ENOMEM. */
int worker_init(struct worker *worker, struct image *image, uint64_t ceiling, bool for_flow);
int worker_flush(struct worker *worker);

void worker_fini(struct worker *worker);

static inline uint64_t worker_bytes(const struct worker *worker)
{
	return cache_bytes(&worker->cache) + runs_bytes(&worker->runs) +
	       block_store_bytes(worker->runs.store);
}

/*
 * The code of processes that have ended slows down every look-up. Call this now and then, and a
 * cache of some size counts as full once it holds little else.
 */
void worker_review(struct worker *worker);

static inline bool worker_is_full(const struct worker *worker)
{
	return worker_bytes(worker) > worker->ceiling || worker->mostly_dead;
}

/* Whether it must be flushed before its next job. */
static inline bool worker_is_spent(const struct worker *worker)
{
	return worker_is_full(worker) || worker->cache.failed ||
	       worker->generation != image_generation(worker->cache.image);
}

#endif
