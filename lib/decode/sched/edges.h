/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* A map of edges from a trace that comes in parts. */
#ifndef PTMOD_DECODE_SCHED_EDGES_H
#define PTMOD_DECODE_SCHED_EDGES_H

#include <ptmod/edges.h>

/* Zero it for the first part. */
struct edges_carry {
	uint64_t from; /* the branch whose target has not yet run, or 0 */
	uint32_t gap_causes; /* a bit for each enum ptmod_gap_cause so far */
};

/* Returns 0, or -EINVAL if a map cannot have this size. */
int edges_check_size(size_t map_size, struct ptmod_error *err);

/* ptmod_edges_add() for a part that ends just after the PSB+ with which the next begins. */
int edges_add_part(struct ptmod_edges *edges, struct edges_carry *carry, const void *bytes,
		   size_t size, uint8_t *map, size_t map_size, struct ptmod_error *err);

#endif
