// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * The ends of all placements cut the address space into leaves. A placement is listed in the few
 * nodes that together cover its leaves, so memory stays near linear however they overlap, and
 * those that cover an address are found on the way from its leaf to the root.
 */
#include "image/range_map.h"

void layer_set(struct layer *layer, const struct moment *moments, size_t nr_moments)
{
	free(layer->edges);
	free(layer->starts);
	free(layer->entries);
	*layer = (struct layer){ .moments = moments, .nr_moments = nr_moments };
}

static int compare_edges(const void *left, const void *right)
{
	const uint64_t *a = left, *b = right;

	return *a < *b ? -1 : *a > *b;
}

static int cut_leaves(struct layer *layer)
{
	size_t count = 1;

	layer->edges = calloc(2 * layer->nr_moments + 1, sizeof(*layer->edges));
	if (!layer->edges)
		return -ENOMEM;
	for (size_t i = 0; i < layer->nr_moments; i++) {
		const struct placement *placement = layer->moments[i].pointer;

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

static size_t leaf_of(const struct layer *layer, uint64_t address)
{
	size_t low = 0, high = layer->nr_edges;

	while (high - low > 1) {
		size_t middle = low + (high - low) / 2;

		if (layer->edges[middle] <= address)
			low = middle;
		else
			high = middle;
	}
	return low;
}

/* Counts the entry in @node, or once there is room for entries, stores it from the back. */
static void list_in_node(struct layer *layer, size_t node, uint32_t entry)
{
	if (layer->entries)
		layer->entries[--layer->starts[node]] = entry;
	else
		layer->starts[node]++;
}

static void list_all(struct layer *layer)
{
	for (size_t i = layer->nr_moments; i--;) {
		const struct placement *placement = layer->moments[i].pointer;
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

static int build_tree(struct layer *layer)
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
	layer->entries = calloc(layer->starts[nr_nodes] + 1, sizeof(*layer->entries));
	if (!layer->entries)
		return -ENOMEM;
	list_all(layer);
	return 0;
}

static void search_node(const struct layer *layer, size_t node, uint64_t tsc, struct layer_hit *hit)
{
	const struct moment *moments = layer->moments;
	const uint32_t *entries = layer->entries + layer->starts[node];
	size_t count = layer->starts[node + 1] - layer->starts[node];
	size_t low = 0, high = count;

	while (low < high) {
		size_t middle = low + (high - low) / 2;

		if (moments[entries[middle]].tsc <= tsc)
			low = middle + 1;
		else
			high = middle;
	}
	if (low && (!hit->now || moments + entries[low - 1] > hit->now))
		hit->now = moments + entries[low - 1];
	if (low < count && (!hit->next || moments + entries[low] < hit->next))
		hit->next = moments + entries[low];
	if (count && (!hit->earliest || moments + entries[0] < hit->earliest))
		hit->earliest = moments + entries[0];
}

int layer_find(struct layer *layer, uint64_t ip, uint64_t tsc, struct layer_hit *hit,
	       struct image_code *code)
{
	size_t leaf;

	*hit = (struct layer_hit){ 0 };
	if (!layer->nr_moments)
		return 0;
	if (!layer->entries && build_tree(layer)) {
		layer_set(layer, layer->moments, layer->nr_moments);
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
