/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/*
 * What a slice keeps so that its calls are those of the whole recording: the stacks at its start,
 * and what only later trace told of its own. A ptmod with other stacks does without, and warns.
 */
#ifndef PTMOD_CALLSTACK_SLICE_START_H
#define PTMOD_CALLSTACK_SLICE_START_H

#include "callstack/calls.h"

struct slice_start_user {
	void *arg;
	/* Whether the lane runs in the slice. */
	bool (*wants)(void *arg, const struct ptmod_context *context);
	/* The slice needs the code at @ip. Returns 0 or -ENOMEM. */
	int (*needs)(void *arg, uint32_t mapping, uint64_t ip);
};

/* Runs @calls, whose time and filters are the slice's. */
int slice_start_write(struct ptmod_calls *calls, const struct slice_start_user *user,
		      struct byte_writer *out, struct ptmod_error *err);

/* Gives new @calls what its trace holds of that. Returns 0 or -ENOMEM. */
int slice_start_read(struct ptmod_calls *calls);

#endif
