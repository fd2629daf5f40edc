/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/*
 * Cutting a stream into work units for the workers. The cuts depend on the stream alone, never on the
 * number of workers, and finding them reads no trace unless a time is asked for.
 */
#ifndef PTMOD_DECODE_SCHED_SPLIT_H
#define PTMOD_DECODE_SCHED_SPLIT_H

#include <ptmod/decode.h>

#include "recording/trace.h"

#define WORK_UNIT_SIZE ((uint64_t)64 << 10)

/* The segments of some spans whose PSBs lie in [@from, @to). */
struct work_unit {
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

struct split {
	const struct ptmod_trace *trace;
	const struct ptmod_decode_opts *opts;
	uint32_t stream;
	size_t span;
	uint64_t from, to; /* what is left of a long span; equal between spans */
};

void split_init(struct split *split, const struct ptmod_trace *trace, uint32_t stream,
		const struct ptmod_decode_opts *opts);

/* Returns false at the end of the stream. */
bool split_next(struct split *split, struct work_unit *unit);

/* Whether @span can hold flow that passes the filters. */
bool span_is_wanted(const struct trace_span *span, const struct ptmod_decode_opts *opts);

/* The bytes of all wanted spans, for a report of progress. */
uint64_t split_total_bytes(const struct ptmod_trace *trace, const struct ptmod_decode_opts *opts);

/* The bytes of @span that belong to @unit. */
static inline uint64_t work_unit_share(const struct work_unit *unit, const struct trace_span *span)
{
	return min_u64(unit->to, span->offset + span->size) - max_u64(unit->from, span->offset);
}

#endif
