// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
#include <stdarg.h>
#include <stdio.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "util/pool.h"

#define BLOCK_SIZE (16 << 10)

uint64_t hash_bytes(const void *bytes, size_t size, uint64_t seed)
{
	return XXH64(bytes ? bytes : "", bytes ? size : 0, seed);
}

static void *add_block(struct pool *pool, size_t size)
{
	if (vec_reserve(&pool->blocks, 1))
		return NULL;
	pool->blocks.at[pool->blocks.len] = calloc(1, size);
	return pool->blocks.at[pool->blocks.len++];
}

void *pool_alloc(struct pool *pool, size_t size)
{
	void *start;

	if (size > BLOCK_SIZE / 4)
		return add_block(pool, size);
	size = (size + 7) & ~(size_t)7;
	if (size >= pool->left) {
		pool->next = add_block(pool, BLOCK_SIZE);
		pool->left = pool->next ? BLOCK_SIZE : 0;
		if (!pool->next)
			return NULL;
	}
	start = pool->next;
	pool->next += size;
	pool->left -= size;
	return start;
}

char *pool_copy(struct pool *pool, const void *bytes, size_t size)
{
	char *copy = pool_alloc(pool, size + 1);

	if (copy && size)
		memcpy(copy, bytes, size);
	return copy;
}

const char *pool_intern(struct pool *pool, const void *bytes, size_t size)
{
	for (uint64_t hash = hash_bytes(bytes, size, 0);; hash++) {
		uint64_t *slot = map_insert(&pool->interned, hash, size);

		if (!slot)
			return NULL;
		if (!*slot) {
			*slot = (uintptr_t)pool_copy(pool, bytes, size);
			return (const char *)(uintptr_t)*slot;
		}
		if (!size || !memcmp((const void *)(uintptr_t)*slot, bytes, size))
			return (const char *)(uintptr_t)*slot;
	}
}

char *pool_format(struct pool *pool, const char *format, ...)
{
	char *text, *copy;
	va_list args;
	int length;

	va_start(args, format);
	length = vasprintf(&text, format, args);
	va_end(args);
	if (length < 0)
		return NULL;
	copy = pool_copy(pool, text, length);
	free(text);
	return copy;
}

void pool_free(struct pool *pool)
{
	vec_for_each(block, &pool->blocks)
		free(*block);
	vec_free(&pool->blocks);
	map_free(&pool->interned);
	*pool = (struct pool){ 0 };
}
