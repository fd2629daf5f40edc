/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* Where an engine's results go: into a chunk, or else onto the counts of the nodes. */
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

struct sink {
	const struct ptmod_decode_opts *opts;
	struct worker *worker;
	struct chunk *chunk; /* NULL to count */
	size_t blocks_in_steps; /* the chunk's other blocks are the step being made */
	struct ptmod_context context;
	bool context_stored;
	uint64_t tsc;
	bool time_is_known; /* and so counts in the totals */
	bool wanted; /* the context passes the caller's filters */
	bool muted; /* the context or the time does not */
	struct open_gap gap;
	struct subtotals subtotals;
};

void sink_attach(struct sink *sink, struct worker *worker, struct chunk *chunk);

/* Completes the chunk, and hands over the totals since sink_attach(). */
void sink_detach(struct sink *sink, struct subtotals *subtotals);

/* These say what holds for all that follows. */
void sink_set_context(struct sink *sink, const struct ptmod_context *context);
void sink_set_time(struct sink *sink, uint64_t tsc);
void sink_time_is_known(struct sink *sink, bool known);

/* When the caller's time filter next starts or stops to match. */
static inline uint64_t sink_deadline(const struct sink *sink)
{
	if (sink->tsc < sink->opts->from_tsc)
		return sink->opts->from_tsc;
	return sink->tsc < sink->opts->to_tsc ? sink->opts->to_tsc : UINT64_MAX;
}

void sink_block(struct sink *sink, node_id id, enum outcome outcome);
void sink_event(struct sink *sink, const struct ptmod_event *event);

/* Opens a gap, or adds @event's bytes to the open one if that has the same cause. */
void sink_gap(struct sink *sink, const struct ptmod_event *event);
void sink_close_gap(struct sink *sink);

#endif
