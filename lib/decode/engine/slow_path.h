/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/*
 * The fast engine's complete half. It follows a segment one node at a time, and knows every packet
 * and erratum. Wherever the packets are plain branches, it lets the fast path take whole runs.
 */
#ifndef PTMOD_DECODE_ENGINE_SLOW_PATH_H
#define PTMOD_DECODE_ENGINE_SLOW_PATH_H

#include "decode/engine/effects.h"

/* Between these two the slow path uses a worker's cache. Any worker can carry on with it. */
void slow_path_attach(struct slow_path *slow, struct code_cache *code, struct flow_batch *batch);
void slow_path_detach(struct slow_path *slow, struct subtotals *subtotals);

/* Goes on until the segment is done or slow_path_must_pause(). */
void slow_path_run(struct slow_path *slow);

/* Whether the last instruction of @node is the one that turned tracing off. */
bool slow_path_disables(const struct slow_path *slow, const struct node *node,
			const struct item *item);

/* Whether @item is the packet of the last instruction of @node. */
bool slow_path_is_sent_by(const struct item *item, const struct node *node);

static inline bool slow_path_must_pause(const struct slow_path *slow)
{
	const struct emitter *emitter = &slow->exec.emitter;

	return emitter->code->cache.failed ||
	       (emitter->batch && flow_batch_is_full(emitter->batch)) ||
	       code_cache_is_full(emitter->code);
}

#endif
