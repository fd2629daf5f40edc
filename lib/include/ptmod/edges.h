/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/*
 * Coverage for fuzzers: many short traces of the same code, each into an AFL-style map. The code
 * cache stays warm, and a trace that finds no new code allocates nothing.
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

PTMOD_API void ptmod_edges_close(struct ptmod_edges *edges);

/* The place in a map of the edge from the branch at @from to @to. */
static inline size_t ptmod_edge_index(uint64_t from, uint64_t to, size_t map_size)
{
	return ((from * 0x9e3779b97f4a7c15ull + to) * 0xd6e8feb86659fd93ull >> 32) & (map_size - 1);
}

#endif
