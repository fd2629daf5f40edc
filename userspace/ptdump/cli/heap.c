// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * The faults of fresh 4 KiB pages take an eighth of a cold decode. A library must leave the heap
 * alone, so this is the program's job. It changes only the speed, and so ignores failures.
 */
#include <malloc.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "cli/heap.h"

#define HUGE_PAGE_SIZE (2 << 20)
#define HUGE_HEAP_SIZE (64 << 20)
#define LARGEST_IN_HEAP (4 << 20)

/* Other arenas have small pages. So few workers seldom wait for the lock of one. */
#define JOBS_PER_ARENA 4

void heap_use_huge_pages(unsigned int jobs)
{
	char *old_end = sbrk(0), *first = old_end + -(uintptr_t)old_end % HUGE_PAGE_SIZE, *end;
	static void *volatile filler;

	mallopt(M_ARENA_MAX, 1 + (int)((jobs ?: sysconf(_SC_NPROCESSORS_ONLN)) / JOBS_PER_ARENA));
	mallopt(M_MMAP_THRESHOLD, LARGEST_IN_HEAP);
	mallopt(M_TOP_PAD, HUGE_HEAP_SIZE);

	/* This extends the heap, and takes the pages before the first huge one out of use. */
	filler = malloc(first - old_end + mallinfo2().keepcost);
	end = sbrk(0);
	if (filler && end > first)
		madvise(first, end - first, MADV_HUGEPAGE);
}
