/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* The rows of a profile. profile.c fills them from counts, and profile_calls.c from call stacks. */
#ifndef PTMOD_ANALYSIS_PROFILE_H
#define PTMOD_ANALYSIS_PROFILE_H

#include <ptmod/profile.h>

#include "util/map.h"
#include "util/pool.h"
#include "util/vec.h"

#define NO_ROW UINT32_MAX

struct ptmod_profile {
	struct ptmod_trace *trace;
	struct ptmod_profile_opts opts;
	VEC(struct ptmod_profile_row) rows;
	struct map by_key; /* to the row, plus one */
	struct map sources; /* numbers each pair of a file and a function */
	struct pool labels;
	VEC(struct ptmod_context *) contexts;
};

int profile_new(struct ptmod_profile **result, struct ptmod_trace *trace,
		const struct ptmod_profile_opts *theirs, struct ptmod_error *err);

/* Sorts and cuts the rows; or frees the profile, if @status is an error. Returns @status. */
int profile_finish(struct ptmod_profile **result, int status);

void profile_clear(struct ptmod_profile *profile);

/* Each finds a row or adds it. NO_ROW means no memory. @number is that of a mapping. */
uint32_t profile_row_at(struct ptmod_profile *profile, uint32_t number, uint64_t ip);
uint32_t profile_row_of_thread(struct ptmod_profile *profile, const struct ptmod_context *context);

#endif
