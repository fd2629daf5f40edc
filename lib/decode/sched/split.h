/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/*
 * Cutting a stream into work units for the workers. The cuts depend on the stream alone, never on the
 * number of workers, and finding them reads no trace unless a time is asked for.
 */
#ifndef PTMOD_DECODE_SCHED_SPLIT_H
#define PTMOD_DECODE_SCHED_SPLIT_H

#include <ptmod/decode.h>

#include "decode/packets/work_unit.h"

struct split {
	const struct ptmod_trace *trace;
	const struct ptmod_decode_opts *opts;
	uint32_t stream;
	size_t span;
	uint64_t from, to; /* what is left of a long span; equal between spans */
};

void split_init(struct split *split, const struct ptmod_trace *trace, uint32_t stream,
		const struct ptmod_decode_opts *opts);

/* Goes on at the unit that starts with span @index, at @offset if that span is a long one. */
void split_seek(struct split *split, size_t index, uint64_t offset);

/* Returns false at the end of the stream. */
bool split_next(struct split *split, struct work_unit *unit);

/* Whether @span can hold flow that passes the filters. */
bool span_is_wanted(const struct trace_span *span, const struct ptmod_decode_opts *opts);

/* The bytes of all wanted spans, for a report of progress. */
uint64_t split_total_bytes(const struct ptmod_trace *trace, const struct ptmod_decode_opts *opts);

#endif
