/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/*
 * The outline of a flow: what is left of its blocks for the call stacks to look at. Workers make
 * it from their logs, so the one thread that keeps the stacks has little to do.
 *
 * A step's blocks become stretches. Within a stretch no branch leaves the place, except in folded
 * calls: regular ones (see regular.h) that return in the same step, and so take no time. They
 * leave the stack as it was.
 */
#ifndef PTMOD_CALLSTACK_OUTLINE_H
#define PTMOD_CALLSTACK_OUTLINE_H

#include "decode/sched/flow.h"
#include "util/vec.h"

enum folding {
	FOLD_NONE,
	FOLD_COUNT, /* a stretch says how many calls were folded */
	FOLD_SUM, /* and of which routines */
};

/*
 * The folded calls of one routine. @total counts no recursion twice, but knows nothing of the
 * frames that were open when the stretch began.
 */
struct call_sum {
	uint64_t ip; /* where it starts */
	uint32_t mapping;
	uint32_t calls, self, total;
};

struct stretch {
	const struct ptmod_block *first, *last; /* only a block by itself can leave its place */
	uint32_t instructions;
	uint32_t folded_instructions, folded_frames; /* stubs have frames too */
	/* They may cover the next stretches as well, if regular calls lead to those. */
	uint32_t first_sum, nr_sums;
	bool is_quiet; /* it is a whole step, which only goes on in the place of the one before */
};

struct outline {
	struct flow_digest digest;
	VEC(struct stretch) stretches;
	VEC(struct call_sum) sums;
	bool may_have_ptwrite_bits; /* of an emulated PTWRITE, which only the blocks tell */
};

/* Change it only while its flow is halted. */
struct outliner {
	struct flow_condenser condenser;
	struct ptmod_trace *trace;
	enum folding folding;
	char *unfolded; /* a name or a pattern, whose calls are never folded; or NULL */
	uint64_t generation; /* changes with @unfolded */
};

void outliner_init(struct outliner *outliner, struct ptmod_trace *trace);
void outliner_fini(struct outliner *outliner);

/* Sets @unfolded to a copy of @name. Returns 0 or -ENOMEM. */
int outliner_keep_unfolded(struct outliner *outliner, const char *name);

#endif
