/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/*
 * Reporting a time window whose stacks were built from the trace before it. The observer is told
 * of a lane's open frames when that lane first runs in the window, as if they began then.
 */
#ifndef PTMOD_CALLSTACK_WINDOW_H
#define PTMOD_CALLSTACK_WINDOW_H

#include "callstack/callstack.h"

struct window_lane {
	bool has_run;
	uint64_t tsc, instructions; /* when it first did */
};

struct window {
	int (*call)(void *arg, struct ptmod_call *call); /* the observer's */
	void *arg;
	uint64_t last_earlier; /* the id of the last frame that began before the window */
	VEC(struct window_lane) lanes;
};

/* Due before each step in the window. Returns 0 or a negative errno. */
int window_step(struct window *window, struct callstack *cs, const struct ptmod_step *step);

/* Passes @call on to the observer, cut to the window. */
int window_call(struct window *window, struct ptmod_call *call);

#endif
