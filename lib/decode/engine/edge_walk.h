/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* Working out an edge run from the code. */
#ifndef PTMOD_DECODE_ENGINE_EDGE_WALK_H
#define PTMOD_DECODE_ENGINE_EDGE_WALK_H

#include "decode/cache/edge_runs.h"
#include "decode/engine/state.h"

/*
 * Adds the run for @key, in the views of @slow. NULL means that only the slow path can tell what
 * happens there, or that memory is short.
 */
struct edge_run *edge_walk(struct edge_runs *runs, const struct edge_map *map,
			   const struct slow_path *slow, struct edge_key key);

#endif
