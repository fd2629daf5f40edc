// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
#include <stdlib.h>

#include "util/map.h"

static struct map_slot *map_probe(const struct map *map, uint64_t key1, uint64_t key2)
{
	uint64_t hash = (key1 ^ key1 >> 32) * 0x9e3779b97f4a7c15ull + key2;

	hash = (hash ^ hash >> 32) * 0xd6e8feb86659fd93ull;
	for (size_t i = hash >> 32;; i++) {
		struct map_slot *slot = &map->slots[i & (map->cap - 1)];

		if (!slot->used || (slot->key1 == key1 && slot->key2 == key2))
			return slot;
	}
}

static int map_grow(struct map *map)
{
	struct map bigger = { .len = map->len, .cap = map->cap ? map->cap * 2 : 16 };

	bigger.slots = calloc(bigger.cap, sizeof(*bigger.slots));
	if (!bigger.slots)
		return -ENOMEM;
	for (size_t i = 0; i < map->cap; i++) {
		const struct map_slot *slot = &map->slots[i];

		if (slot->used)
			*map_probe(&bigger, slot->key1, slot->key2) = *slot;
	}
	free(map->slots);
	*map = bigger;
	return 0;
}

uint64_t *map_find(const struct map *map, uint64_t key1, uint64_t key2)
{
	struct map_slot *slot = map->cap ? map_probe(map, key1, key2) : NULL;

	return slot && slot->used ? &slot->value : NULL;
}

uint64_t *map_insert(struct map *map, uint64_t key1, uint64_t key2)
{
	struct map_slot *slot;

	if (map->len * 2 >= map->cap && map_grow(map))
		return NULL;
	slot = map_probe(map, key1, key2);
	if (!slot->used) {
		*slot = (struct map_slot){ .key1 = key1, .key2 = key2, .used = true };
		map->len++;
	}
	return &slot->value;
}

int map_copy(struct map *map, const struct map *from)
{
	struct map_slot *slots = from->cap ? malloc(from->cap * sizeof(*slots)) : NULL;

	if (!slots)
		return from->cap ? -ENOMEM : 0;
	*map = *from;
	map->slots = memcpy(slots, from->slots, from->cap * sizeof(*slots));
	return 0;
}

void map_free(struct map *map)
{
	free(map->slots);
	*map = (struct map){ 0 };
}
