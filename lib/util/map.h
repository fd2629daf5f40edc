/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* A hash map from a pair of numbers to a number. A zeroed one is empty. */
#ifndef PTMOD_UTIL_MAP_H
#define PTMOD_UTIL_MAP_H

#include "util/base.h"

struct map_slot {
	uint64_t key1, key2;
	uint64_t value;
	bool used;
};

struct map {
	struct map_slot *slots;
	size_t len, cap;
};

/* The value's place, valid until the next insertion, or NULL if the key is absent. */
uint64_t *map_find(const struct map *map, uint64_t key1, uint64_t key2);

/* The same, but an absent key is added with the value 0. NULL means no memory. */
uint64_t *map_insert(struct map *map, uint64_t key1, uint64_t key2);

/* Fills the empty @map: 0 or -ENOMEM. */
int map_copy(struct map *map, const struct map *from);

void map_free(struct map *map);

#endif
