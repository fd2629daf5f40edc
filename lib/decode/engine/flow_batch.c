// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
#include "decode/engine/flow_batch.h"

void chunk_clear(struct chunk *chunk)
{
	block_store_put(chunk->store);
	chunk->store = NULL;
	chunk->blocks.len = 0;
	chunk->steps.len = 0;
	chunk->contexts.len = 0;
	chunk->events.len = 0;
	chunk->subtotals = (struct subtotals){ 0 };
	chunk->next = NULL;
}

void chunk_fini(struct chunk *chunk)
{
	chunk_clear(chunk);
	vec_free(&chunk->blocks);
	vec_free(&chunk->steps);
	vec_free(&chunk->contexts);
	vec_free(&chunk->events);
}
