// SPDX-License-Identifier: GPL-2.0
/* Arenas grow on older kernels too, whose mremap() is played here. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/mman.h>

#include <cmocka.h>

#include "util/arena.h"

#define LARGEST_SIZE ((size_t)16 << 20)

static bool refuse_all;
static int nr_refused;

static bool is_one_mapping(const void *at, size_t size)
{
	FILE *maps = fopen("/proc/self/maps", "r");
	unsigned long begin, end;
	bool found = false;

	assert_non_null(maps);
	while (!found && fscanf(maps, "%lx-%lx%*[^\n]", &begin, &end) == 2)
		found = begin <= (uintptr_t)at && (uintptr_t)at + size <= end;
	fclose(maps);
	return found;
}

void *__real_mremap(void *from, size_t old_size, size_t size, int flags, void *to);
void *__wrap_mremap(void *from, size_t old_size, size_t size, int flags, void *to);

/* It unmaps the target first, and only then finds that it cannot move the source. */
void *__wrap_mremap(void *from, size_t old_size, size_t size, int flags, void *to)
{
	if (!refuse_all && is_one_mapping(from, old_size))
		return __real_mremap(from, old_size, size, flags, to);
	munmap(to, size);
	nr_refused++;
	errno = EFAULT;
	return MAP_FAILED;
}

/* Marks the last byte of each size, and finds all marks again with zeroes after them. */
static void grow_and_check(void)
{
	struct arena arena = { 0 };

	for (size_t size = 1; size <= LARGEST_SIZE; size *= 2) {
		assert_int_equal(arena_grow(&arena, size), 0);
		assert_int_equal(((uint8_t *)arena.at)[size - 1], 0);
		((uint8_t *)arena.at)[size - 1] = 1;
	}
	for (size_t size = 1; size <= LARGEST_SIZE; size *= 2)
		assert_int_equal(((uint8_t *)arena.at)[size - 1], 1);
	arena_free(&arena);
}

static void an_arena_stays_one_mapping(void **state)
{
	(void)state;
	refuse_all = false;
	nr_refused = 0;
	grow_and_check();
	assert_int_equal(nr_refused, 0);
}

static void what_cannot_move_is_copied(void **state)
{
	(void)state;
	refuse_all = true;
	nr_refused = 0;
	grow_and_check();
	assert_true(nr_refused > 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(an_arena_stays_one_mapping),
		cmocka_unit_test(what_cannot_move_is_copied),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
