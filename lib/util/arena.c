// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
#include <sys/mman.h>

#include "util/arena.h"

#define SMALLEST_SIZE ((size_t)64 << 10)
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

/* Moves the pages themselves where that keeps them huge, and copies otherwise. */
static void move_contents(const struct arena *arena, void *to)
{
	if (arena->size >= HUGE_PAGE_SIZE && !IS_THREAD_SANITIZED &&
	    mremap(arena->at, arena->size, arena->size, MREMAP_MAYMOVE | MREMAP_FIXED, to) == to)
		return;
	memcpy(to, arena->at, arena->size);
	munmap(arena->at, arena->size);
}

int arena_grow(struct arena *arena, size_t size)
{
	size_t rounded = SMALLEST_SIZE;
	void *at;

	if (size <= arena->size)
		return 0;
	if (size > SIZE_MAX / 4)
		return -ENOMEM;
	if (size > HUGE_FROM_SIZE)
		rounded = HUGE_PAGE_SIZE;
	while (rounded < size)
		rounded *= 2;

	at = rounded >= HUGE_PAGE_SIZE ? map_huge(rounded) : map_zeroes(rounded);
	if (!at)
		return -ENOMEM;
	if (arena->at)
		move_contents(arena, at);
	*arena = (struct arena){ .at = at, .size = rounded };
	return 0;
}

void arena_free(struct arena *arena)
{
	if (arena->at)
		munmap(arena->at, arena->size);
	*arena = (struct arena){ 0 };
}
