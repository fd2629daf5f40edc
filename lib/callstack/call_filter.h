/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* Between the call stacks and the user: adds inlined functions, and drops what is not asked for. */
#ifndef PTMOD_CALLSTACK_CALL_FILTER_H
#define PTMOD_CALLSTACK_CALL_FILTER_H

#include "callstack/matcher.h"
#include "callstack/callstack.h"

/* A type of call: the lane runs again after a gap, perhaps in frames that are left out. */
#define CALL_AFTER_GAP 0x100

/* One for each open frame, whether it is reported or not. */
struct filter_frame {
	uint64_t serial; /* counts the frames entered */
	uint64_t enter_tsc, start_instructions;
	uint32_t chain; /* of an inlined function, plus one */
	uint32_t depth; /* of what it calls */
	bool wanted; /* it is, or lies inside, the function asked for */
	bool reported;
};

struct filter_lane {
	VEC(struct filter_frame) stack;
	uint32_t depth; /* instead, if all calls are reported */
	bool in_gap;
};

/* An inlined function, with all that it is inlined into. */
struct inline_chain {
	const struct routine *routine;
	uint32_t outer; /* plus one */
};

struct call_filter {
	struct ptmod_view_opts opts;
	struct routines *routines;
	int (*call)(void *arg, const struct ptmod_call *call);
	void *arg;
	bool reports_gap_ends; /* with CALL_AFTER_GAP */

	VEC(struct filter_lane) lanes;
	struct matcher matcher;
	uint64_t serial, reported;

	VEC(struct inline_chain) chains;
	struct map chain_at, chain_index;
};

/* For struct observer; @arg is the filter. */
int call_filter_call(void *arg, struct ptmod_call *call);
int call_filter_every_call(void *arg,
			   struct ptmod_call *call); /* quicker, if nothing is left out */
int call_filter_instruction(void *arg, const struct lane *tracked, uint32_t mapping, uint64_t ip,
			    uint64_t tsc);

/* Gets ready for another pass. */
void call_filter_rewind(struct call_filter *filter);
void call_filter_free(struct call_filter *filter);

#endif
