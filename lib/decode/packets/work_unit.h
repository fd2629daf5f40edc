/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/*
 * A part of a stream that can be decoded by itself. A segment belongs to the unit in which its PSB
 * starts, wherever it ends, so units that tile a stream decode each segment exactly once.
 */
#ifndef PTMOD_DECODE_PACKETS_WORK_UNIT_H
#define PTMOD_DECODE_PACKETS_WORK_UNIT_H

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
	const struct history *switches; /* and who ran, if it is TRACE_TID_BY_TIME */
};

/* The bytes of @span that belong to @unit. */
static inline uint64_t work_unit_share(const struct work_unit *unit, const struct trace_span *span)
{
	return min_u64(unit->to, span->offset + span->size) - max_u64(unit->from, span->offset);
}

#endif
