// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * The life of a code cache. It is only ever emptied whole: nodes and runs refer to each other by
 * number, and none could go without a search for all that lead to it.
 */
#include "decode/cache/code_cache.h"

/* In parts of the ceiling: the size at the first review, and the growth until the next. */
#define FIRST_REVIEW_PART 8
#define NEXT_REVIEW_PART 32

int code_cache_init(struct code_cache *code, struct image *image, uint64_t ceiling, bool for_flow)
{
	struct block_store *store = for_flow ? block_store_new() : NULL;

	*code = (struct code_cache){ .ceiling = ceiling, .generation = image_generation(image) };
	code->runs.store = store;
	if ((for_flow && !store) || cache_init(&code->cache, image) ||
	    runs_init(&code->runs, &code->cache, store)) {
		code_cache_fini(code);
		return -ENOMEM;
	}
	return 0;
}

void code_cache_fini(struct code_cache *code)
{
	block_store_put(code->runs.store);

	runs_fini(&code->runs);
	cache_fini(&code->cache);
	*code = (struct code_cache){ 0 };
}

int code_cache_flush(struct code_cache *code)
{
	struct code_cache fresh;

	/* The old one stays whole if this fails. An empty cache is small. */
	if (code_cache_init(&fresh, code->cache.image, code->ceiling, code->runs.store))
		return -ENOMEM;
	fresh.flushes = code->flushes + 1;
	code_cache_fini(code);
	*code = fresh;
	/* It pointed into @fresh. */
	code->runs.cache = &code->cache;
	return 0;
}

void code_cache_review(struct code_cache *code)
{
	uint64_t bytes = code_cache_bytes(code);

	/* A review reads every view, so growth has to pay for it. */
	if (bytes < code->ceiling / FIRST_REVIEW_PART ||
	    bytes < code->bytes_reviewed + code->ceiling / NEXT_REVIEW_PART)
		return;
	code->bytes_reviewed = bytes;
	code->mostly_dead = cache_dead_nodes(&code->cache) > code->cache.nr_nodes / 4 * 3;
}
