/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/*
 * Nodes by view and address. A small hash table finds a stretch of code, and each 16 bytes of that
 * have a list of their nodes. So neighbours in the code are neighbours here, and a search reads no
 * node: a cold decode waits mostly for memory.
 */
#ifndef PTMOD_DECODE_CACHE_NODE_INDEX_H
#define PTMOD_DECODE_CACHE_NODE_INDEX_H

#include "util/arena.h"

/* A node's number, shifted to leave room for what makes it the key of a run. Calls ignore that. */
typedef uint32_t node_id;
#define NODE_ID_SHIFT 8
#define NODE_ID_SPARE ((1u << NODE_ID_SHIFT) - 1)

#define STRETCH_BYTES 1024u
#define LIST_BYTES 16u
#define LISTS_PER_STRETCH (STRETCH_BYTES / LIST_BYTES)

struct code_stretch {
	uint64_t number;
	uint32_t view;
	uint32_t lists; /* the index of its first; 0 marks a free slot */
};

/* An entry of a list is a node, with the rest of its address in the spare bits. 0 ends a list. */
struct node_index {
	struct arena stretches; /* probed linearly */
	uint32_t mask, nr_stretches;
	struct arena lists; /* their first entries */
	struct arena older; /* by node: the entry after it */
};

/* These two return 0 or -ENOMEM. */
int node_index_init(struct node_index *index);

static inline int node_index_reserve(struct node_index *index, size_t nr_nodes)
{
	return arena_reserve(&index->older, nr_nodes * sizeof(node_id));
}

void node_index_fini(struct node_index *index);

/* But for an entry for each node. */
static inline size_t node_index_bytes(const struct node_index *index)
{
	return index->stretches.size + index->nr_stretches * sizeof(node_id[LISTS_PER_STRETCH]);
}

/* The stretch, or the free slot where the search for it ends. */
static inline struct code_stretch *node_index_probe(struct code_stretch *stretches, uint32_t mask,
						    uint32_t view, uint64_t number)
{
	uint32_t slot = (number + ((uint64_t)view << 20)) * 0x9e3779b97f4a7c15ull >> 32;

	while (unlikely((stretches[slot & mask].number ^ number) |
			(stretches[slot & mask].view ^ view)) &&
	       stretches[slot & mask].lists)
		slot++;
	return &stretches[slot & mask];
}

/* NULL means no memory. */
const struct code_stretch *node_index_add_stretch(struct node_index *index, uint32_t view,
						  uint64_t number);

/* The list for @ip, until the next call; or NULL. */
static inline node_id *node_index_list(struct node_index *index, uint32_t view, uint64_t ip)
{
	const struct code_stretch *stretch =
		node_index_probe(index->stretches.at, index->mask, view, ip / STRETCH_BYTES);

	if (unlikely(!stretch->lists))
		stretch = node_index_add_stretch(index, view, ip / STRETCH_BYTES);
	return stretch ? (node_id *)index->lists.at + stretch->lists +
				 ip % STRETCH_BYTES / LIST_BYTES :
			 NULL;
}

static inline node_id node_index_search(const struct node_index *index, node_id entry, uint64_t ip)
{
	while (entry && (entry & NODE_ID_SPARE) != ip % LIST_BYTES)
		entry = ((const node_id *)index->older.at)[entry >> NODE_ID_SHIFT];
	return entry & ~NODE_ID_SPARE;
}

static inline void node_index_add(struct node_index *index, node_id *list, node_id id, uint64_t ip)
{
	((node_id *)index->older.at)[id >> NODE_ID_SHIFT] = *list;
	*list = id | ip % LIST_BYTES;
}

#endif
