/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/*
 * What lay at an address at a time, where later ranges hide earlier ones. A space has one of these
 * for each of its layers. A zeroed one is empty.
 */
#ifndef PTMOD_IMAGE_RANGE_MAP_H
#define PTMOD_IMAGE_RANGE_MAP_H

#include "image/image.h"
#include "util/history.h"

/* Something that came to lie at [first, last]. */
struct placement {
	uint64_t first, last;
	const uint8_t *bytes; /* or NULL for those of the mapping's object */
	uint32_t mapping;
	uint64_t inode; /* of a stored file, whose content may change; else 0 */
};

struct range_map {
	/* In order of time, each pointing to a placement. Not owned. */
	const struct history_entry *entries;
	size_t nr_entries;

	/* A segment tree, made on first use. Node n lists listed[starts[n] .. starts[n + 1]). */
	uint64_t *edges;
	size_t nr_edges;
	uint32_t *starts, *listed;
};

/* What lies at an address at one time, and what comes next. Each may be NULL. */
struct range_map_hit {
	const struct history_entry *now, *next;
	const struct history_entry *earliest;
};

/* Also forgets the tree. */
void range_map_set(struct range_map *layer, const struct history_entry *entries, size_t nr_entries);

/* Narrows @code's address range to one in which the answer holds. 0 or -ENOMEM. */
int range_map_find(struct range_map *layer, uint64_t ip, uint64_t tsc, struct range_map_hit *hit,
		   struct image_code *code);

#endif
