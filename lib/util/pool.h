/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* Small allocations that never move and are freed all at once. A zeroed pool is empty. */
#ifndef PTMOD_UTIL_POOL_H
#define PTMOD_UTIL_POOL_H

#include "util/map.h"
#include "util/vec.h"

struct pool {
	VEC(void *) blocks;
	uint8_t *next;
	size_t left;
	struct map interned;
};

/* Zeroed and aligned to 8. These all return NULL for lack of memory. */
void *pool_alloc(struct pool *pool, size_t size);

/* A copy with a NUL after it. */
char *pool_copy(struct pool *pool, const void *bytes, size_t size);

/* The same, but equal bytes give equal pointers. */
const char *pool_intern(struct pool *pool, const void *bytes, size_t size);

__printf(2, 3) char *pool_format(struct pool *pool, const char *format, ...);

void pool_free(struct pool *pool);

/* XXH64. */
uint64_t hash_bytes(const void *bytes, size_t size, uint64_t seed);

#endif
