// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
#include <stdlib.h>
#include <sys/mman.h>

#include "util/arena.h"

#define CACHE_LINE_SIZE 64
#define SMALLEST_SIZE ((size_t)16 << 10)
#define HUGE_PAGE_SIZE ((size_t)2 << 20)

/* From here on, clearing a huge page costs less than the faults that it saves. */
#define HUGE_FROM_SIZE ((size_t)256 << 10)

/* ThreadSanitizer does not see mremap(), and would take the reuse of an address for a race. */
#ifdef __has_feature
#define IS_THREAD_SANITIZED __has_feature(thread_sanitizer)
#elif defined(__SANITIZE_THREAD__)
#define IS_THREAD_SANITIZED 1
#else
#define IS_THREAD_SANITIZED 0
#endif

static void *map_zeroes(size_t size)
{
	void *at = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	return at == MAP_FAILED ? NULL : at;
}

static void *map_huge(size_t size)
{
	char *at = map_zeroes(size + HUGE_PAGE_SIZE);
	size_t lead = -(uintptr_t)at % HUGE_PAGE_SIZE;

	if (!at)
		return NULL;
	if (lead)
		munmap(at, lead);
	munmap(at + lead + size, HUGE_PAGE_SIZE - lead);
	madvise(at + lead, size, MADV_HUGEPAGE);
	return at + lead;
}

/*
 * Moves the pages themselves, which keeps them huge. The mapping grows as it moves, and so stays
 * one: older kernels refuse to move two at once.
 */
static void *grow_by_moving(const struct arena *arena, size_t size)
{
	void *to = map_huge(size);

	/* A failed call may have unmapped @to, so that is not ours to use, nor to free. */
	if (!to || mremap(arena->at, arena->size, size, MREMAP_MAYMOVE | MREMAP_FIXED, to) != to)
		return NULL;
	return to;
}

/* A small one lies in the heap, where the next can use its pages again. */
static void *grow_by_copying(struct arena *arena, size_t size)
{
	char *to = size >= HUGE_PAGE_SIZE ? map_huge(size) : aligned_alloc(CACHE_LINE_SIZE, size);

	if (to && size < HUGE_PAGE_SIZE)
		memset(to + arena->size, 0, size - arena->size);
	if (to && arena->at) {
		memcpy(to, arena->at, arena->size);
		arena_free(arena);
	}
	return to;
}

int arena_grow(struct arena *arena, size_t size)
{
	size_t rounded = SMALLEST_SIZE;
	void *at = NULL;

	if (size <= arena->size)
		return 0;
	if (size > SIZE_MAX / 4)
		return -ENOMEM;
	if (size > HUGE_FROM_SIZE)
		rounded = HUGE_PAGE_SIZE;
	while (rounded < size)
		rounded *= 2;

	if (arena->size >= HUGE_PAGE_SIZE && !IS_THREAD_SANITIZED)
		at = grow_by_moving(arena, rounded);
	if (!at)
		at = grow_by_copying(arena, rounded);
	if (!at)
		return -ENOMEM;
	*arena = (struct arena){ .at = at, .size = rounded };
	return 0;
}

void arena_free(struct arena *arena)
{
	if (arena->size >= HUGE_PAGE_SIZE)
		munmap(arena->at, arena->size);
	else
		free(arena->at);
	*arena = (struct arena){ 0 };
}
