/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* The fast path for a fuzzer's map: from packets to edges, with no flow in between. */
#ifndef PTMOD_DECODE_ENGINE_EDGE_PATH_H
#define PTMOD_DECODE_ENGINE_EDGE_PATH_H

#include "decode/cache/edge_runs.h"
#include "decode/engine/state.h"

/* Zero it to begin. */
struct edge_path {
	struct edge_runs runs;
	uint64_t flushes; /* of the code cache, whose views the runs name */
	VEC(uint32_t) log; /* the lists of the runs taken, and not yet counted */

	/* The last PSB+ that said nothing new. A thread that is outside its filter sends it again. */
	uint8_t idle_header[48];
	size_t idle_header_size;
	uint64_t idle_header_views;
};

/*
 * Adds whole segments to @map, if @bytes start with a PSB, and returns their size. @slow must be
 * between two segments, and is then fit to go on with the first that is left.
 */
size_t edge_path_run(struct edge_path *path, struct slow_path *slow, struct edge_map *map,
		     const uint8_t *bytes, size_t size);

/* Leaves it zeroed. */
void edge_path_fini(struct edge_path *path);

#endif
