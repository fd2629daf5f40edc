/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* Taken branches and the straight ranges between them, counted by object, as an LBR would see them. */
#ifndef PTMOD_ANALYSIS_BRANCH_COUNTS_H
#define PTMOD_ANALYSIS_BRANCH_COUNTS_H

#include <ptmod/decode.h>
#include <ptmod/symbols.h>

#include "util/map.h"
#include "util/vec.h"

/* Stands for any address in another object, or in code that was not traced. */
#define BRANCH_OUTSIDE UINT64_MAX

/* The keys are the object's own addresses. */
struct object_branches {
	const struct ptmod_object *object; /* NULL if it did not run */
	struct map branches; /* by source and target */
	struct map ranges; /* by a branch's target, and the next branch that was taken */
	uint64_t total;
};

/* A zeroed one is empty. */
struct branch_counts {
	VEC(struct object_branches) objects;
};

int branch_counts_gather(struct branch_counts *counts, struct ptmod_trace *trace,
			 struct ptmod_flow *flow, struct ptmod_error *err);
void branch_counts_free(struct branch_counts *counts);

#endif
