/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* What the analyses that are built on calls may know of them. */
#ifndef PTMOD_CALLSTACK_CALLS_H
#define PTMOD_CALLSTACK_CALLS_H

#include "callstack/call_filter.h"

struct ptmod_calls {
	struct ptmod_trace *trace;
	struct ptmod_decode_opts decode;
	struct routines *routines;
	struct callstack callstack; /* of the last run */
	struct ptmod_totals totals;
	uint64_t reported;
	struct inferred_callers inferred;
	bool has_inferred;
	/* If set, one more handler for a run without inlined functions. */
	int (*instruction)(void *arg, const struct lane *lane, uint32_t mapping, uint64_t ip,
			   uint64_t tsc);
};

/* When it happened on its lane, which for a frame that is cut is before it is reported. */
static inline uint64_t call_tsc(const struct ptmod_call *call)
{
	return call->type == PTMOD_CALL_LEAVE ? call->frame->start_tsc + call->ticks : call->tsc;
}

/* A clock that stands still while the lane is not on a CPU, or is held up by the recorder. */
static inline uint64_t lane_cpu_ticks(const struct ptmod_lane *lane, uint64_t tsc)
{
	return tsc -
	       min_u64(tsc, lane->off_cpu_ticks + lane->other_side_ticks + lane->recorder_ticks);
}

/* Leaves a sentence in @err for a handler's errno, and returns it. */
int calls_error(int status, struct ptmod_error *err);

#endif
