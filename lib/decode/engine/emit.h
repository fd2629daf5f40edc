/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* Where an engine's results go: into a batch, or else onto the counts of the nodes. */
#ifndef PTMOD_DECODE_ENGINE_EMIT_H
#define PTMOD_DECODE_ENGINE_EMIT_H

#include "decode/engine/flow_batch.h"
#include "decode/cache/code_cache.h"

/* A gap is held back until something else happens, so that it can grow. */
struct open_gap {
	bool open;
	bool wanted;
	uint64_t tsc;
	uint64_t since, until; /* the time that it may cover, at least */
	struct ptmod_context context;
	struct ptmod_event event;
};

struct emitter {
	const struct ptmod_decode_opts *opts;
	struct code_cache *code;
	struct flow_batch *batch; /* NULL to count */
	size_t blocks_in_steps; /* the batch's other blocks are the step being made */
	struct ptmod_context context;
	bool context_stored;
	uint64_t tsc;
	bool time_is_known; /* and so counts in the totals */
	bool left_out; /* by the recording; set it before the context */
	bool wanted; /* the context passes the caller's filters */
	bool muted; /* the context or the time does not */
	struct open_gap gap;
	struct subtotals subtotals;
};

void emitter_attach(struct emitter *emitter, struct code_cache *code, struct flow_batch *batch);

/* A batch gets a log from a cache that makes no blocks. Instructions are then not counted. */
static inline bool emitter_logs(const struct emitter *emitter)
{
	return emitter->batch && !emitter->code->runs.store;
}

/* Completes the batch, and hands over the totals since emitter_attach(). */
void emitter_detach(struct emitter *emitter, struct subtotals *subtotals);

/* These say what holds for all that follows. */
void emitter_set_context(struct emitter *emitter, const struct ptmod_context *context);
void emitter_set_time(struct emitter *emitter, uint64_t tsc);
void emitter_time_is_known(struct emitter *emitter, bool known);

/* When the caller's time filter next starts or stops to match. */
static inline uint64_t emitter_deadline(const struct emitter *emitter)
{
	if (emitter->tsc < emitter->opts->from_tsc)
		return emitter->opts->from_tsc;
	return emitter->tsc < emitter->opts->to_tsc ? emitter->opts->to_tsc : UINT64_MAX;
}

void emit_block(struct emitter *emitter, node_id id, enum outcome outcome);
void emit_event(struct emitter *emitter, const struct ptmod_event *event);

/* Opens a gap, or adds @event's bytes to the open one if that has the same cause. */
void emit_gap(struct emitter *emitter, const struct ptmod_event *event);
void emitter_close_gap(struct emitter *emitter);

#endif
