/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* All that one thread has learnt of the code. It serves either flows or counts, never both. */
#ifndef PTMOD_DECODE_CACHE_CODE_CACHE_H
#define PTMOD_DECODE_CACHE_CODE_CACHE_H

#include <ptmod/decode.h>

#include "decode/cache/runs.h"

struct code_cache {
	struct cache cache;
	struct runs runs;
	uint64_t ceiling;
	uint64_t generation; /* of the image, when the cache was last emptied */
	uint64_t flushes;
	uint64_t bytes_reviewed;
	bool mostly_dead;
};

/* A code cache must not move. These two return 0 or -ENOMEM. */
int code_cache_init(struct code_cache *code, struct image *image, uint64_t ceiling, bool for_flow);
int code_cache_flush(struct code_cache *code);

/* Leaves it zeroed, and takes a zeroed one. */
void code_cache_fini(struct code_cache *code);

static inline uint64_t code_cache_bytes(const struct code_cache *code)
{
	return cache_bytes(&code->cache) + runs_bytes(&code->runs) +
	       block_store_bytes(code->runs.store);
}

/*
 * The code of processes that have ended slows down every look-up. Call this now and then, and a
 * cache of some size counts as full once it holds little else.
 */
void code_cache_review(struct code_cache *code);

static inline bool code_cache_is_full(const struct code_cache *code)
{
	return code_cache_bytes(code) > code->ceiling || code->mostly_dead;
}

/* Whether it must be flushed before more is decoded. */
static inline bool code_cache_needs_flush(const struct code_cache *code)
{
	return code_cache_is_full(code) || code->cache.failed ||
	       code->generation != image_generation(code->cache.image);
}

#endif
