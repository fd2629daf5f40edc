// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
#include "util/vec.h"

int vec_grow(void *items, size_t *cap, size_t need, size_t item_size)
{
	size_t new_cap = max_u64(max_u64(need, *cap * 2), 8);
	void *array;

	memcpy(&array, items, sizeof(array));
	array = reallocarray(array, new_cap, item_size);
	if (!array)
		return -ENOMEM;
	memcpy(items, &array, sizeof(array));
	*cap = new_cap;
	return 0;
}

int vec_zero_extend(void *items, size_t *len, size_t *cap, size_t need, size_t item_size)
{
	char *at;

	if (need > *cap && vec_grow(items, cap, need, item_size))
		return -ENOMEM;
	memcpy(&at, items, sizeof(at));
	memset(at + *len * item_size, 0, (need - *len) * item_size);
	*len = need;
	return 0;
}
