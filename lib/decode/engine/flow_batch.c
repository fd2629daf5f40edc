// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/* A batch holds a reference to the store of its blocks, so it stays valid after a cache flush. */
#include "decode/engine/flow_batch.h"

void flow_batch_clear(struct flow_batch *batch)
{
	block_store_put(batch->store);
	batch->store = NULL;
	batch->blocks.len = 0;
	batch->log.len = 0;
	batch->steps.len = 0;
	batch->contexts.len = 0;
	batch->events.len = 0;
	batch->subtotals = (struct subtotals){ 0 };
	batch->next = NULL;
}

void flow_batch_fini(struct flow_batch *batch)
{
	flow_batch_clear(batch);
	vec_free(&batch->blocks);
	vec_free(&batch->log);
	if (batch->digest)
		batch->digest->free(batch->digest);
	batch->digest = NULL;
	vec_free(&batch->steps);
	vec_free(&batch->contexts);
	vec_free(&batch->events);
}
