/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* What the library's own readers can do with a flow: seek in it, and have the workers condense it. */
#ifndef PTMOD_DECODE_SCHED_FLOW_H
#define PTMOD_DECODE_SCHED_FLOW_H

#include <ptmod/decode.h>

#include "decode/engine/flow_digest.h"

struct code_cache;
struct flow_batch;
struct flow_batch_step;

struct flow_condenser {
	/*
	 * Makes @batch's log into its digest, on the worker whose cache is @code, and counts its
	 * instructions. A step's blocks then stand for entries of the digest, and a step that gets
	 * none is dropped. *@state is the worker's own, and NULL at first. Returns 0 or -ENOMEM.
	 */
	int (*condense)(const struct flow_condenser *condenser, void **state,
			struct code_cache *code, struct flow_batch *batch);
	void (*free)(void *state);
};

/* Where a stream goes on: at the start of a work unit, less the steps before @skip_until. */
struct stream_position {
	uint64_t span, offset;
	uint64_t tsc; /* no step is earlier */
	uint64_t skip_until;
};

/*
 * The flow gives nothing until it is started. @condenser must outlive it. It may be NULL, and
 * must be for a recording of copies (image_is_relocated()).
 */
int flow_open(struct ptmod_flow **out, struct ptmod_trace *trace,
	      const struct ptmod_decode_opts *opts, const struct flow_condenser *condenser,
	      struct ptmod_error *err);

/* Starts anew with warm caches, at a position for each stream or, if NULL, at the beginning. */
void flow_start(struct ptmod_flow *flow, uint64_t from_tsc, uint64_t to_tsc,
		const struct stream_position *positions);

/* Ends the flow. The condenser is not called until the next start. */
void flow_halt(struct ptmod_flow *flow);

/* These are about the step that was given last. Its entries in the digest start at *@first. */
const struct flow_digest *flow_digest(const struct ptmod_flow *flow, size_t *first);
bool flow_starts_unit(const struct ptmod_flow *flow);

/* The steps of its batch after it. Those before *@end_tsc come next, whatever the other streams have. */
const struct flow_batch_step *flow_ahead(const struct ptmod_flow *flow, size_t *count,
					 uint64_t *end_tsc);

/* Leaves out @count of those. Returns the time that the last would have had. */
uint64_t flow_skip(struct ptmod_flow *flow, size_t count);

/* If it starts a work unit: the positions from which it is given again, and all after it. */
void flow_tell(const struct ptmod_flow *flow, struct stream_position *positions);

#endif
