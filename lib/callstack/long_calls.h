/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/*
 * Leaving out the calls that are shorter than a least duration, which only their end tells. A
 * first pass notes the long ones. If they are few, it keeps them, and they are replayed without
 * the trace; otherwise a second pass sifts the calls.
 *
 * A callee never outlasts its caller, so the depths of the calls that are left stay as they are.
 */
#ifndef PTMOD_CALLSTACK_LONG_CALLS_H
#define PTMOD_CALLSTACK_LONG_CALLS_H

#include "callstack/call_filter.h"

/* A call with copies of all that it points to. */
struct kept_report {
	uint64_t number; /* in the order of the reports */
	struct ptmod_call call;
	struct ptmod_lane lane;
	struct ptmod_context context;
	union {
		struct ptmod_frame frame;
		struct ptmod_event gap;
		struct ptmod_wait wait;
	};
};

struct long_lane {
	VEC(struct kept_report) entered; /* first pass: its open frames */
	VEC(bool) is_long; /* second pass: the same */
};

/* Zero it, and set the first three fields. */
struct long_calls {
	uint64_t min_ticks;
	int (*call)(void *arg, const struct ptmod_call *call);
	void *arg;

	VEC(struct long_lane) lanes;
	struct map bits; /* one for each long call, by its frame's id */
	VEC(struct kept_report) kept;
	bool too_many; /* to keep */
	uint64_t nr_reports, nr_long;
};

/* The handlers of the two passes; @arg is the struct long_calls. */
int long_calls_note(void *arg, const struct ptmod_call *call);
int long_calls_sift(void *arg, const struct ptmod_call *call);

/* Unless there were @too_many, this does for the second pass. @cs has the lanes of the first. */
int long_calls_replay(struct long_calls *longs, struct callstack *cs);

/* Makes it ready for a first pass again. */
void long_calls_free(struct long_calls *longs);

#endif
