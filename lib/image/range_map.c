// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * The ends of all placements cut the address space into leaves. A placement is listed in the few
 * nodes that together cover its leaves, so memory stays near linear however they overlap, and
 * those that cover an address are found on the way from its leaf to the root.
 */
#include "image/range_map.h"
#include "util/search.h"

void range_map_set(struct range_map *layer, const struct history_entry *entries, size_t nr_entries)
{
	free(layer->edges);
	free(layer->starts);
	free(layer->listed);
	*layer = (struct range_map){ .entries = entries, .nr_entries = nr_entries };
}

static int compare_edges(const void *left, const void *right)
{
	const uint64_t *a = left, *b = right;

	return *a < *b ? -1 : *a > *b;
}

static int cut_leaves(struct range_map *layer)
{
	size_t count = 1;

	layer->edges = calloc(2 * layer->nr_entries + 1, sizeof(*layer->edges));
	if (!layer->edges)
		return -ENOMEM;
	for (size_t i = 0; i < layer->nr_entries; i++) {
		const struct placement *placement = layer->entries[i].pointer;

		layer->edges[count++] = placement->first;
		layer->edges[count++] = placement->last + 1;
	}
	qsort(layer->edges, count, sizeof(*layer->edges), compare_edges);
	layer->nr_edges = 1;
	for (size_t i = 1; i < count; i++) {
		if (layer->edges[i] != layer->edges[layer->nr_edges - 1])
			layer->edges[layer->nr_edges++] = layer->edges[i];
	}
	return 0;
}

static size_t leaf_of(const struct range_map *layer, uint64_t address)
{
	return partition_point(i, 1, layer->nr_edges, layer->edges[i] <= address) - 1;
}

/* Counts the index in @node, or once there is room for listed, stores it from the back. */
static void list_in_node(struct range_map *layer, size_t node, uint32_t index)
{
	if (layer->listed)
		layer->listed[--layer->starts[node]] = index;
	else
		layer->starts[node]++;
}

static void list_all(struct range_map *layer)
{
	for (size_t i = layer->nr_entries; i--;) {
		const struct placement *placement = layer->entries[i].pointer;
		size_t low = layer->nr_edges + leaf_of(layer, placement->first);
		size_t high = layer->nr_edges + leaf_of(layer, placement->last) + 1;

		for (; low < high; low /= 2, high /= 2) {
			if (low & 1)
				list_in_node(layer, low++, i);
			if (high & 1)
				list_in_node(layer, --high, i);
		}
	}
}

static int build_tree(struct range_map *layer)
{
	size_t nr_nodes;

	if (cut_leaves(layer))
		return -ENOMEM;
	nr_nodes = 2 * layer->nr_edges;
	layer->starts = calloc(nr_nodes + 1, sizeof(*layer->starts));
	if (!layer->starts)
		return -ENOMEM;
	list_all(layer);
	for (size_t node = 1; node <= nr_nodes; node++)
		layer->starts[node] += layer->starts[node - 1];
	layer->listed = calloc(layer->starts[nr_nodes] + 1, sizeof(*layer->listed));
	if (!layer->listed)
		return -ENOMEM;
	list_all(layer);
	return 0;
}

static void search_node(const struct range_map *layer, size_t node, uint64_t tsc,
			struct range_map_hit *hit)
{
	const struct history_entry *entries = layer->entries;
	const uint32_t *listed = layer->listed + layer->starts[node];
	size_t count = layer->starts[node + 1] - layer->starts[node];
	size_t low = partition_point(i, 0, count, entries[listed[i]].tsc <= tsc);

	if (low && (!hit->now || entries + listed[low - 1] > hit->now))
		hit->now = entries + listed[low - 1];
	if (low < count && (!hit->next || entries + listed[low] < hit->next))
		hit->next = entries + listed[low];
	if (count && (!hit->earliest || entries + listed[0] < hit->earliest))
		hit->earliest = entries + listed[0];
}

int range_map_find(struct range_map *layer, uint64_t ip, uint64_t tsc, struct range_map_hit *hit,
		   struct image_code *code)
{
	size_t leaf;

	*hit = (struct range_map_hit){ 0 };
	if (!layer->nr_entries)
		return 0;
	if (!layer->listed && build_tree(layer)) {
		range_map_set(layer, layer->entries, layer->nr_entries);
		return -ENOMEM;
	}
	leaf = leaf_of(layer, ip);
	code->first = max_u64(code->first, layer->edges[leaf]);
	if (leaf + 1 < layer->nr_edges)
		code->last = min_u64(code->last, layer->edges[leaf + 1] - 1);
	for (size_t node = layer->nr_edges + leaf; node; node /= 2)
		search_node(layer, node, tsc, hit);
	return 0;
}
