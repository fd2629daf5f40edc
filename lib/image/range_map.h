/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* Address ranges that replace one another over time. A zeroed layer is empty. */
#ifndef PTMOD_IMAGE_RANGE_MAP_H
#define PTMOD_IMAGE_RANGE_MAP_H

#include "image/image.h"
#include "util/history.h"

/* Something that came to lie at [first, last]. */
struct placement {
	uint64_t first, last;
	const uint8_t *bytes; /* or NULL for those of the mapping's object */
	uint32_t mapping;
};

struct layer {
	/* In order of time, each pointing to a placement. Not owned. */
	const struct moment *moments;
	size_t nr_moments;

	/* A segment tree, made on first use. Node n lists entries[starts[n] .. starts[n + 1]). */
	uint64_t *edges;
	size_t nr_edges;
	uint32_t *starts, *entries;
};

/* What lies at an address at one time, and what comes next. Each may be NULL. */
struct layer_hit {
	const struct moment *now, *next;
	const struct moment *earliest;
};

/* Also forgets the tree. */
void layer_set(struct layer *layer, const struct moment *moments, size_t nr_moments);

/* Narrows @code's address range to one in which the answer holds. 0 or -ENOMEM. */
int layer_find(struct layer *layer, uint64_t ip, uint64_t tsc, struct layer_hit *hit,
	       struct image_code *code);

#endif
