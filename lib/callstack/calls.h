/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* What the analyses that are built on calls may know of them. */
#ifndef PTMOD_CALLSTACK_CALLS_H
#define PTMOD_CALLSTACK_CALLS_H

#include "callstack/call_filter.h"
#include "callstack/checkpoints.h"
#include "callstack/outline.h"

struct ptmod_calls {
	struct ptmod_trace *trace;
	struct ptmod_decode_opts decode;
	struct routines *routines;
	struct callstack callstack; /* of the last run */
	struct ptmod_totals totals;
	uint64_t reported;
	struct inferred_callers inferred;
	bool has_inferred;
	bool misses_threads; /* see struct callstack */
	bool index_has_others; /* threads that are not decoded, so it serves only to begin a window */
	VEC(uint64_t) fresh_starts; /* see pass_find_fresh_starts() */
	struct checkpoints checkpoints;
	struct byte_writer stacks_at_start; /* of a slice; else empty */
	struct byte_writer
		*stacks_at_window; /* if set, a run saves here those that its time begins with */
	bool rejoining; /* the enters being reported are of frames that a checkpoint holds */
	bool block_by_block; /* no outlines and no checkpoints: what tests hold those against */

	/* The flow of the last run, halted, so that the next finds its caches warm. */
	struct ptmod_flow *flow;
	bool flow_is_outlined, outlines_pay;
	struct outliner outliner;
};

/* A run as the library's own analyses can ask for it. All handlers get @handlers.arg. */
struct calls_request {
	struct ptmod_view_opts view;
	struct ptmod_calls_handlers handlers;
	bool steps_are_for_ptwrite; /* and so are not needed in a trace without it */
	bool wants_gap_ends; /* CALL_AFTER_GAP */

	/* Which calls need not be reported one by one; see outline.h. Inlined functions rule it out. */
	enum folding folding;
	const char *unfolded;

	/* These may be NULL; see struct observer. The first is not for inlined functions. */
	int (*instruction)(void *arg, const struct lane *lane, uint32_t mapping, uint64_t ip,
			   uint64_t tsc);
	int (*runs)(void *arg, const struct lane *lane, const struct ptmod_block *block);
	int (*folded)(void *arg, const struct lane *lane, const struct stretch *stretch,
		      const struct call_sum *sums);

	/*
	 * Forgets all that the handlers were told. With this the run can be its own pass ahead, and
	 * starts over only if that has learnt something.
	 */
	void (*start_over)(void *arg);

	bool takes_checkpoints; /* if there are none, and the run is of the kind that they are for */
	bool notes_routines; /* its handlers tell those of all routines */

	/*
	 * If checkpoints are of use to the run, the only intervals that it needs. Without this, a view
	 * of one function needs those in which that runs, and those with gaps unless it @ignores_gaps.
	 */
	const interval_set *intervals;
	bool ignores_gaps;
};

int calls_run(struct ptmod_calls *calls, const struct calls_request *request,
	      struct ptmod_error *err);

static inline bool calls_suit_checkpoints(const struct ptmod_calls *calls,
					  const struct ptmod_view_opts *view)
{
	return !calls->block_by_block && !calls->index_has_others && !calls->decode.from_tsc &&
	       !calls->decode.to_tsc && !view->stubs && !view->inlines && !view->no_lookahead;
}

/* Whether a run with @view can decode only some intervals. Its totals are still those of all. */
static inline bool calls_can_skip(const struct ptmod_calls *calls,
				  const struct ptmod_view_opts *view)
{
	return calls->checkpoints.complete && calls_suit_checkpoints(calls, view);
}

/* The routine that @sum is of. NULL means no memory. */
static inline const struct routine *call_sum_routine(struct routines *routines,
						     const struct call_sum *sum)
{
	const struct place *place = routines_place(routines, sum->mapping, sum->ip);

	return !place ? NULL : place->routine ?: routines_unnamed(routines, sum->mapping, sum->ip);
}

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
