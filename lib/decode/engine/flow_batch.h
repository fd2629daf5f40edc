/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* A stretch of decoded flow, on its way from a worker to its reader. A zeroed one is empty. */
#ifndef PTMOD_DECODE_ENGINE_FLOW_BATCH_H
#define PTMOD_DECODE_ENGINE_FLOW_BATCH_H

#include "decode/cache/blocks.h"
#include "decode/engine/totals.h"

/* A chunk is full with this much: small enough to stay in the CPU's cache until it is read. */
#define CHUNK_BLOCKS 16384
#define CHUNK_STEPS 2048

struct chunk_step {
	uint64_t tsc;
	uint32_t first_block, nr_blocks; /* with none, it is an event */
	uint32_t context, event;
};

struct chunk {
	VEC(const struct ptmod_block *) blocks;
	VEC(struct chunk_step) steps;
	VEC(struct ptmod_context) contexts;
	VEC(struct ptmod_event) events;
	struct block_store *store; /* that its blocks lie in */
	struct subtotals subtotals;
	unsigned int worker;
	struct chunk *next;
};

static inline bool chunk_is_full(const struct chunk *chunk)
{
	return chunk->blocks.len >= CHUNK_BLOCKS || chunk->steps.len >= CHUNK_STEPS;
}

/* Empties it, and keeps its memory. */
void chunk_clear(struct chunk *chunk);

void chunk_fini(struct chunk *chunk);

static inline struct ptmod_step chunk_step(const struct chunk *chunk, size_t index)
{
	const struct chunk_step *stored = &chunk->steps.at[index];
	struct ptmod_step step = { .context = &chunk->contexts.at[stored->context],
				   .tsc = stored->tsc,
				   .nr_blocks = stored->nr_blocks };

	if (step.nr_blocks)
		step.blocks = &chunk->blocks.at[stored->first_block];
	else
		step.event = &chunk->events.at[stored->event];
	return step;
}

#endif
