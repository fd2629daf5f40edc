/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/*
 * Coverage for fuzzers: many short traces of the same code, each into an AFL-style map. The code
 * cache stays warm, and a trace of known packets in known code allocates nothing.
 */
#ifndef PTMOD_EDGES_H
#define PTMOD_EDGES_H

#include <ptmod/decode.h>

struct ptmod_edges;

/*
 * @trace gives the code and the CPU, and must outlive the result: open it with no bytes by
 * ptmod_trace_open_raw(), and add the code. Each thread needs its own struct ptmod_edges.
 */
PTMOD_API int ptmod_edges_open(struct ptmod_edges **edges, struct ptmod_trace *trace,
			       const struct ptmod_decode_opts *opts, struct ptmod_error *err);

/*
 * Decodes @size bytes of PT from their first PSB. For each branch that ran, adds one to the byte of
 * @map that ptmod_edge_index() names, stopping at 255. A branch not taken is an edge to the next
 * instruction. An interrupt adds no edge of its own, though a handler that is traced does.
 *
 * @map_size must be a power of two. Returns the number of gaps, or a negative errno.
 */
PTMOD_API int ptmod_edges_add(struct ptmod_edges *edges, const void *bytes, size_t size,
			      uint8_t *map, size_t map_size, struct ptmod_error *err);

/* Code whose addresses have the keys from @key on. This struct never grows. */
struct ptmod_edge_range {
	uint64_t first, last;
	uint64_t key;
};

/* The key of a target that lies in no range. A branch that lies in none adds no edge. */
#define PTMOD_EDGE_OUTSIDE 0

/* A key for byte @offset of a file, which the caller numbers from 0. */
static inline uint64_t ptmod_edge_key(uint32_t file, uint64_t offset)
{
	return (file + 1ull) * 0xbf58476d1ce4e5b9ull + offset;
}

/*
 * From now on, ptmod_edge_index() is given the keys of an edge's two ends in place of their
 * addresses, so that maps agree wherever the code is loaded. The ranges must not overlap. With none,
 * addresses count again.
 */
PTMOD_API int ptmod_edges_set_keys(struct ptmod_edges *edges, const struct ptmod_edge_range *ranges,
				   size_t nr_ranges, struct ptmod_error *err);

PTMOD_API void ptmod_edges_close(struct ptmod_edges *edges);

/* The place in a map of the edge from the branch at @from to @to. */
static inline size_t ptmod_edge_index(uint64_t from, uint64_t to, size_t map_size)
{
	return ((from * 0x9e3779b97f4a7c15ull + to) * 0xd6e8feb86659fd93ull >> 32) & (map_size - 1);
}

#endif
