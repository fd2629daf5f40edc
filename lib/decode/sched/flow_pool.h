/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/*
 * The chunks of every stream, each stream's in order. Threads decode ahead within a budget; the
 * reader decodes too, whenever the chunk that it needs has not been started.
 */
#ifndef PTMOD_DECODE_SCHED_FLOW_POOL_H
#define PTMOD_DECODE_SCHED_FLOW_POOL_H

#include "decode/engine/flow_batch.h"

struct supply;

/* @opts must outlive the supply. Returns NULL without memory. */
struct supply *supply_open(const struct ptmod_trace *trace, const struct ptmod_decode_opts *opts);
void supply_close(struct supply *supply);

/* Takes back *@chunk, unless that is NULL, and gives the stream's next one, or NULL at its end. */
int supply_next(struct supply *supply, uint32_t stream, struct chunk **chunk,
		struct ptmod_error *err);

/* Fills in how the work has been done. */
void supply_describe(struct supply *supply, struct ptmod_totals *totals);

#endif
