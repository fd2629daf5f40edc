/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/*
 * Cutting a stream into pieces for the workers. The cuts depend on the stream alone, never on the
 * number of workers, and finding them reads no trace unless a time is asked for.
 */
#ifndef PTMOD_DECODE_SCHED_SPLIT_H
#define PTMOD_DECODE_SCHED_SPLIT_H

#include <ptmod/decode.h>

#include "recording/trace.h"

#define PIECE_SIZE ((uint64_t)64 << 10)

/* The segments of some spans whose PSBs lie in [@from, @to). */
struct piece {
	const struct ptmod_trace *trace;
	uint32_t stream;
	int32_t cpu;
	const struct trace_span *spans;
	size_t nr_spans;
	uint64_t from, to;
	uint64_t lost_since; /* when the span before the first ended, or 0 */

	/* For one span that is not in the trace: its bytes, and how the CPU was set up. */
	const uint8_t *memory;
	const struct ptmod_cpu *setup;
};

struct plan {
	const struct ptmod_trace *trace;
	const struct ptmod_decode_opts *opts;
	uint32_t stream;
	size_t span;
	uint64_t from, to; /* what is left of a long span; equal between spans */
};

void plan_init(struct plan *plan, const struct ptmod_trace *trace, uint32_t stream,
	       const struct ptmod_decode_opts *opts);

/* Returns false at the end of the stream. */
bool plan_next(struct plan *plan, struct piece *piece);

/* Whether @span can hold flow that passes the filters. */
bool span_is_wanted(const struct trace_span *span, const struct ptmod_decode_opts *opts);

/* The bytes of all wanted spans, for a report of progress. */
uint64_t plan_total_bytes(const struct ptmod_trace *trace, const struct ptmod_decode_opts *opts);

/* The bytes of @span that belong to @piece. */
static inline uint64_t piece_share(const struct piece *piece, const struct trace_span *span)
{
	return min_u64(piece->to, span->offset + span->size) - max_u64(piece->from, span->offset);
}

#endif
