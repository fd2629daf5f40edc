/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* One pass of the call stacks over a trace: where it starts, and which form of flow it reads. */
#ifndef PTMOD_CALLSTACK_PASS_H
#define PTMOD_CALLSTACK_PASS_H

#include "callstack/calls.h"
#include "callstack/window.h"

struct pass {
	struct ptmod_calls *calls; /* gives the flow, and the stacks with their observer */
	uint64_t from_tsc, to_tsc;
	enum folding folding;
	const char *unfolded;

	/* If set, the stacks are built from the trace before @from_tsc, and reported through this. */
	struct window *window;

	/* If set, only these intervals are decoded. Before each jump, @forget_stacks is called. */
	const interval_set *intervals;
	void (*forget_stacks)(void *arg);

	bool takes_checkpoints, notes_routines;
	bool may_have_ptwrite; /* a result */
	struct ptmod_error *err;
	bool *explained; /* @err has been filled, perhaps by a pass inside this one */
};

/*
 * Lists the times, in order, at which a snapshot begins that does not go on from the one before.
 * That is no loss, and so no gap, but no stack outlasts it. Returns 0 or -ENOMEM.
 */
int pass_find_fresh_starts(struct ptmod_calls *calls);

/* By a sample of the packets. It changes only the speed. */
bool pass_outlines_pay(struct ptmod_trace *trace);

/* Empties the stacks first, and leaves the flow halted. The totals go to @pass->calls. */
int pass_run(struct pass *pass);

#endif
