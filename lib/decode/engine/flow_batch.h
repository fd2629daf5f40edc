/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* A stretch of decoded flow, on its way from a worker to its reader. A zeroed one is empty. */
#ifndef PTMOD_DECODE_ENGINE_FLOW_BATCH_H
#define PTMOD_DECODE_ENGINE_FLOW_BATCH_H

#include "decode/cache/blocks.h"
#include "decode/engine/totals.h"

/* A batch is full with this much: small enough to stay in the CPU's cache until it is read. */
#define FLOW_BATCH_BLOCKS 16384
#define FLOW_BATCH_STEPS 2048

struct flow_batch_step {
	uint64_t tsc;
	uint32_t first_block, nr_blocks; /* with none, it is an event */
	uint32_t context, event;
};

struct flow_batch {
	VEC(const struct ptmod_block *) blocks;
	VEC(struct flow_batch_step) steps;
	VEC(struct ptmod_context) contexts;
	VEC(struct ptmod_event) events;
	struct block_store *store; /* that its blocks lie in */
	struct subtotals subtotals;
	unsigned int worker;
	struct flow_batch *next;
};

static inline bool flow_batch_is_full(const struct flow_batch *batch)
{
	return batch->blocks.len >= FLOW_BATCH_BLOCKS || batch->steps.len >= FLOW_BATCH_STEPS;
}

/* Empties it, and keeps its memory. */
void flow_batch_clear(struct flow_batch *batch);

void flow_batch_fini(struct flow_batch *batch);

static inline struct ptmod_step flow_batch_step(const struct flow_batch *batch, size_t index)
{
	const struct flow_batch_step *stored = &batch->steps.at[index];
	struct ptmod_step step = { .context = &batch->contexts.at[stored->context],
				   .tsc = stored->tsc,
				   .nr_blocks = stored->nr_blocks };

	if (step.nr_blocks)
		step.blocks = &batch->blocks.at[stored->first_block];
	else
		step.event = &batch->events.at[stored->event];
	return step;
}

#endif
