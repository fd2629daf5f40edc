// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/* The table of stretches is at most half full, so a search always meets a free slot. */
#include "decode/cache/node_index.h"

#define FIRST_STRETCHES 4096u

int node_index_init(struct node_index *index)
{
	index->mask = FIRST_STRETCHES - 1;
	return arena_grow(&index->stretches, FIRST_STRETCHES * sizeof(struct code_stretch));
}

void node_index_fini(struct node_index *index)
{
	arena_free(&index->stretches);
	arena_free(&index->lists);
	arena_free(&index->older);
}

static int grow_stretches(struct node_index *index)
{
	const struct code_stretch *old = index->stretches.at;
	size_t nr_old = index->mask + 1ul;
	struct arena stretches = { 0 };
	uint32_t mask = 2 * nr_old - 1;

	if (arena_grow(&stretches, 2 * nr_old * sizeof(*old)))
		return -ENOMEM;
	for (size_t i = 0; i < nr_old; i++) {
		if (old[i].lists)
			*node_index_probe(stretches.at, mask, old[i].view, old[i].number) = old[i];
	}
	arena_free(&index->stretches);
	index->stretches = stretches;
	index->mask = mask;
	return 0;
}

const struct code_stretch *node_index_add_stretch(struct node_index *index, uint32_t view,
						  uint64_t number)
{
	size_t lists = (index->nr_stretches + 1ul) * LISTS_PER_STRETCH;
	struct code_stretch *stretch;

	if ((index->nr_stretches > index->mask / 2 && grow_stretches(index)) ||
	    lists > UINT32_MAX ||
	    arena_reserve(&index->lists, (lists + LISTS_PER_STRETCH) * sizeof(node_id)))
		return NULL;
	index->nr_stretches++;
	stretch = node_index_probe(index->stretches.at, index->mask, view, number);
	*stretch = (struct code_stretch){ number, view, lists };
	return stretch;
}
