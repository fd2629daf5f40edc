/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* A caller's map of edges while a trace is added to it, and how addresses become its indices. */
#ifndef PTMOD_DECODE_CACHE_EDGE_MAP_H
#define PTMOD_DECODE_CACHE_EDGE_MAP_H

#include <ptmod/edges.h>

#include "util/search.h"
#include "util/vec.h"

struct edge_map {
	uint8_t *hits;
	size_t size;
	uint64_t from; /* the branch whose target has not yet run, or 0 */
	VEC(struct ptmod_edge_range) ranges; /* sorted; with none, an address is its own key */
};

static inline const struct ptmod_edge_range *edge_map_range(const struct edge_map *map, uint64_t ip)
{
	const struct ptmod_edge_range *ranges = map->ranges.at;
	size_t index = partition_point(i, 0, map->ranges.len, ranges[i].last < ip);

	return index < map->ranges.len && ip >= ranges[index].first ? &ranges[index] : NULL;
}

static inline uint64_t edge_map_key(const struct edge_map *map, uint64_t ip)
{
	const struct ptmod_edge_range *range;

	if (!map->ranges.len)
		return ip;
	range = edge_map_range(map, ip);
	return range ? range->key + (ip - range->first) : PTMOD_EDGE_OUTSIDE;
}

/* @ip if a branch there makes an edge, and else 0. */
static inline uint64_t edge_map_source(const struct edge_map *map, uint64_t ip)
{
	return !map->ranges.len || edge_map_range(map, ip) ? ip : 0;
}

/* Its low bits are the edge's index in a map of any size. */
static inline uint32_t edge_map_hash(const struct edge_map *map, uint64_t from, uint64_t to)
{
	return ptmod_edge_index(edge_map_key(map, from), edge_map_key(map, to), 0);
}

/* It saturates, so that a hot edge never wraps round to look unvisited. */
static inline void edge_add_hits(uint8_t *hits, uint8_t more)
{
	uint8_t sum = *hits + more;

	*hits = sum | -(sum < more);
}

/* The flow has come to @ip, which ends the edge under way. */
static inline void edge_map_arrive(struct edge_map *map, uint64_t ip)
{
	edge_add_hits(&map->hits[edge_map_hash(map, map->from, ip) & (map->size - 1)], !!map->from);
	map->from = 0;
}

#endif
