/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/*
 * Zeroed memory, aligned to a cache line and on huge pages once it is large: first-touch faults and
 * TLB misses would otherwise rule a cold decode. A zeroed arena is empty.
 */
#ifndef PTMOD_UTIL_ARENA_H
#define PTMOD_UTIL_ARENA_H

#include "util/base.h"

struct arena {
	void *at;
	size_t size;
};

/* Grows to at least @size bytes. The contents stay, but may move. Returns 0 or -ENOMEM. */
int arena_grow(struct arena *arena, size_t size);

static inline int arena_reserve(struct arena *arena, size_t size)
{
	return likely(size <= arena->size) ? 0 : arena_grow(arena, size);
}

void arena_free(struct arena *arena);

#endif
