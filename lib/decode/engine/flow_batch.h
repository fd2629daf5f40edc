/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* A stretch of decoded flow, on its way from a worker to its reader. A zeroed one is empty. */
#ifndef PTMOD_DECODE_ENGINE_FLOW_BATCH_H
#define PTMOD_DECODE_ENGINE_FLOW_BATCH_H

#include "decode/cache/blocks.h"
#include "decode/engine/flow_digest.h"
#include "decode/engine/totals.h"

/* A batch is full with this much: small enough to stay in the CPU's cache until it is read. */
#define FLOW_BATCH_BLOCKS 16384
#define FLOW_BATCH_STEPS 2048

/*
 * Instead of blocks, a batch can hold a log: the index of each run in a counting cache. That is
 * far less to write, but means something only until that cache is flushed.
 */
#define FLOW_BATCH_LOG 65536
#define FLOW_BATCH_LOG_ROOM 50000 /* that the fast path may fill before it looks again */

/* Flags on an entry. With LOG_NODE it is a node's number. A new time splits a run in two entries. */
#define LOG_NODE (1u << 31)
#define LOG_LEAD (1u << 30) /* the nodes up to the first that uses the packet */
#define LOG_REST (1u << 29)
#define LOG_FLAGS (LOG_NODE | LOG_LEAD | LOG_REST)

typedef VEC(uint32_t) run_log;

struct flow_batch_step {
	uint64_t tsc;
	uint32_t first_block, nr_blocks; /* with none, it is an event */
	uint32_t context, event;
};

struct flow_batch {
	VEC(const struct ptmod_block *) blocks;
	run_log log;
	struct flow_digest *digest;
	VEC(struct flow_batch_step) steps;
	VEC(struct ptmod_context) contexts;
	VEC(struct ptmod_event) events;
	struct block_store *store; /* that its blocks lie in */
	struct subtotals subtotals;
	unsigned int worker;
	size_t span; /* with @offset, where its work unit starts */
	uint64_t offset;
	bool starts_unit;
	struct flow_batch *next;
};

static inline bool flow_batch_is_full(const struct flow_batch *batch)
{
	return batch->blocks.len >= FLOW_BATCH_BLOCKS || batch->steps.len >= FLOW_BATCH_STEPS ||
	       batch->log.len >= FLOW_BATCH_LOG;
}

/* Of its blocks or its log: it has only one of them. */
static inline size_t flow_batch_len(const struct flow_batch *batch)
{
	return batch->blocks.len + batch->log.len;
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

	if (!step.nr_blocks)
		step.event = &batch->events.at[stored->event];
	else if (!batch->digest)
		step.blocks = &batch->blocks.at[stored->first_block];
	return step;
}

#endif
