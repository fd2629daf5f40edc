// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * The table of edge runs, and the way from their hits to a map. A run that is taken costs one
 * count, however many edges it has; those are added once for each trace. Nothing is deleted but by
 * a reset, and between two traces no list has hits.
 */
#include "decode/cache/edge_runs.h"

#define FIRST_RUNS 2048u

/* A second probe costs a mispredicted branch, so the table stays sparse while that is cheap. */
#define SPARSE_UP_TO_RUNS (1u << 16)

#define LIST_ROOM (sizeof(struct edge_list) + (EDGE_LIST_MAX + EDGE_LIST_STRIDE) * sizeof(uint32_t))

/* Edges on their way to the map: few enough to stay in the CPU's first cache. */
#define PART_EDGES 512

static size_t table_len(const struct arena *table)
{
	return table->size / sizeof(struct edge_run);
}

static unsigned int shift_for(const struct arena *table)
{
	return __builtin_clzll(table_len(table)) + 1;
}

void edge_runs_fini(struct edge_runs *runs)
{
	arena_free(&runs->table);
	arena_free(&runs->lists);
	arena_free(&runs->hit);
	*runs = (struct edge_runs){ 0 };
}

int edge_runs_reset(struct edge_runs *runs)
{
	edge_runs_fini(runs);
	runs->lists_used = sizeof(struct edge_list);
	if (arena_grow(&runs->table, FIRST_RUNS * sizeof(struct edge_run)) ||
	    arena_grow(&runs->hit, 2 * sizeof(uint32_t)) || !edge_runs_draft(runs)) {
		edge_runs_fini(runs);
		return -ENOMEM;
	}
	runs->shift = shift_for(&runs->table);
	return 0;
}

struct edge_list *edge_runs_draft(struct edge_runs *runs)
{
	struct edge_list *list;

	if (runs->lists_used > UINT32_MAX ||
	    arena_reserve(&runs->lists, runs->lists_used + LIST_ROOM))
		return NULL;
	list = edge_runs_list(runs, runs->lists_used);
	*list = (struct edge_list){ 0 };
	return list;
}

static struct edge_run *put_run(const struct arena *table, const struct edge_run *run)
{
	struct edge_run *slot = edge_runs_probe(
		table->at, shift_for(table), (struct edge_key){ run->start, run->end, run->tnts });

	*slot = *run;
	return slot;
}

static int grow_table(struct edge_runs *runs)
{
	const struct edge_run *old = runs->table.at;
	struct arena table = { 0 };

	if (arena_grow(&table, 2 * runs->table.size))
		return -ENOMEM;
	for (size_t i = 0; i < table_len(&runs->table); i++) {
		if (old[i].start)
			put_run(&table, &old[i]);
	}
	arena_free(&runs->table);
	runs->table = table;
	runs->shift = shift_for(&table);
	return 0;
}

static bool is_crowded(const struct edge_runs *runs)
{
	size_t len = table_len(&runs->table);

	return runs->nr_runs > len / (len <= SPARSE_UP_TO_RUNS ? 8 : 3);
}

struct edge_run *edge_runs_add(struct edge_runs *runs, struct edge_run run, bool idle)
{
	const struct edge_list *list = edge_runs_list(runs, runs->lists_used);

	/* Each list can be hit, the idle one too, and edge_runs_count() writes one past them. */
	if ((is_crowded(runs) && grow_table(runs)) ||
	    arena_reserve(&runs->hit, (runs->nr_runs + 3ul) * sizeof(uint32_t)))
		return NULL;
	run.list = idle ? EDGE_LIST_IDLE : runs->lists_used;
	if (!idle)
		runs->lists_used += sizeof(*list) + list->len * sizeof(list->edges[0]) +
				    list->ends_in_branch * sizeof(uint64_t);
	runs->nr_runs++;
	return put_run(&runs->table, &run);
}

void edge_runs_count(struct edge_runs *runs, const uint32_t *lists, size_t nr_lists)
{
	uint32_t *hit = (uint32_t *)runs->hit.at + runs->nr_hit;
	char *base = runs->lists.at;

	for (size_t i = 0; i < nr_lists; i++) {
		uint32_t offset = lists[i];
		struct edge_list *list = (struct edge_list *)(base + offset);
		uint8_t hits = list->hits;

		*hit = offset;
		hit += !hits;
		list->hits = hits + (hits < UINT8_MAX);
	}
	runs->nr_hit = hit - (uint32_t *)runs->hit.at;
}

static void add_part(const struct edge_map *map, const uint32_t *edges, const uint8_t *hits,
		     size_t len)
{
	size_t mask = map->size - 1;
	uint8_t *to = map->hits;

#pragma GCC unroll 4
	for (size_t i = 0; i < len; i++)
		edge_add_hits(&to[edges[i] & mask], hits[i]);
}

/* The lengths of lists cannot be predicted, so short ones are first joined without a branch. */
void edge_runs_settle(struct edge_runs *runs, struct edge_map *map)
{
	uint32_t edges[PART_EDGES + EDGE_LIST_MAX + EDGE_LIST_STRIDE];
	const uint32_t *hit = runs->hit.at, *end = hit + runs->nr_hit;
	uint8_t hits[ARRAY_SIZE(edges)];
	char *base = runs->lists.at;
	size_t len = 0;

	for (; hit < end; hit++) {
		struct edge_list *list = (struct edge_list *)(base + *hit);
		size_t done = 0, list_len = list->len;
		uint8_t list_hits = list->hits;

		list->hits = 0;
		do {
			memcpy(edges + len + done, list->edges + done,
			       EDGE_LIST_STRIDE * sizeof(*edges));
			memset(hits + len + done, list_hits, EDGE_LIST_STRIDE);
			done += EDGE_LIST_STRIDE;
		} while (done < list_len);
		len += list_len;
		if (len >= PART_EDGES) {
			add_part(map, edges, hits, len);
			len = 0;
		}
	}
	add_part(map, edges, hits, len);
	runs->nr_hit = 0;
}

void edge_runs_finish(const struct edge_runs *runs, uint32_t offset, struct edge_map *map)
{
	const struct edge_list *list = edge_runs_list(runs, offset);

	for (int i = 0; i < list->len - list->ends_in_branch; i++)
		edge_add_hits(&map->hits[list->edges[i] & (map->size - 1)], 1);
	map->from = list->ends_in_branch ? load_le(list->edges + list->len, sizeof(map->from)) : 0;
}
