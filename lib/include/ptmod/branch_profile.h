/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* The exact count of every taken branch of one program or library, for optimisers. */
#ifndef PTMOD_BRANCH_PROFILE_H
#define PTMOD_BRANCH_PROFILE_H

#include <ptmod/decode.h>

enum ptmod_branch_format {
	PTMOD_BRANCHES_BOLT, /* for llvm-bolt -pa */
	PTMOD_BRANCHES_AUTOFDO, /* for llvm-profgen --unsymbolized-profile */
};

struct ptmod_branch_profile_opts {
	size_t size;
	uint32_t format; /* enum ptmod_branch_format */
	/*
	 * A shell pattern that the name or the path of just one object that ran must match. NULL is
	 * the program that took the most branches; if there were others, the trace gets a warning.
	 */
	const char *object;
};

/* Reads @flow, which must be of @trace, to its end, and writes the profile to @fd. */
PTMOD_API int ptmod_branch_profile_write(struct ptmod_trace *trace, struct ptmod_flow *flow,
					 const struct ptmod_branch_profile_opts *opts, int fd,
					 struct ptmod_error *err);

#endif
