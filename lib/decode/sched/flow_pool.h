/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/*
 * The batches of every stream, each stream's in order. Threads decode ahead within a budget; the
 * reader decodes too, whenever the batch that it needs has not been started.
 */
#ifndef PTMOD_DECODE_SCHED_FLOW_POOL_H
#define PTMOD_DECODE_SCHED_FLOW_POOL_H

#include "decode/engine/flow_batch.h"
#include "decode/sched/flow.h"

struct flow_pool;

/* @opts and @condenser, which may be NULL, must outlive it. It begins halted. NULL means no memory. */
struct flow_pool *flow_pool_open(const struct ptmod_trace *trace,
				 const struct ptmod_decode_opts *opts,
				 const struct flow_condenser *condenser);
void flow_pool_close(struct flow_pool *pool);

/* Drops all that was decoded ahead, and keeps the caches. Until the next start, no worker runs. */
void flow_pool_halt(struct flow_pool *pool);
void flow_pool_start(struct flow_pool *pool, const struct stream_position *positions);

/* Takes back *@batch, unless that is NULL, and gives the stream's next one, or NULL at its end. */
int flow_pool_next(struct flow_pool *pool, uint32_t stream, struct flow_batch **batch,
		   struct ptmod_error *err);

/* Fills in how the work has been done. */
void flow_pool_describe(struct flow_pool *pool, struct ptmod_totals *totals);

#endif
