/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/*
 * Places in a trace at which a pass can begin: the stacks there, and where each stream goes on.
 * Checkpoint 0 is the start. Each begins an interval, which lasts until the next.
 *
 * They are those of a pass that looks ahead and hides stubs, with the filters of its calls.
 */
#ifndef PTMOD_CALLSTACK_CHECKPOINTS_H
#define PTMOD_CALLSTACK_CHECKPOINTS_H

#include "callstack/matcher.h"
#include "callstack/saved_stacks.h"
#include "decode/sched/flow.h"

/* Compressed bytes in checkpoints.packed. */
struct packed {
	uint64_t offset;
	uint32_t size, unpacked_size;
};

struct checkpoint {
	uint64_t tsc; /* of its first step */
	uint64_t nr_frames; /* before it */
	struct packed state;
	struct packed routines; /* a bit for each that is on a lane's stack during its interval */
	uint64_t nr_gaps; /* in its interval */
};

/* A zeroed one is empty. */
struct checkpoints {
	VEC(struct checkpoint) all;
	VEC(uint8_t) packed;
	struct ptmod_totals totals; /* of the whole pass */
	bool complete; /* that pass got to the end */
	bool has_switches; /* it parked a stack */
	bool knows_routines; /* it was told of all of them */

	/* While they are being taken. */
	VEC(uint64_t) active;
	uint64_t due_at; /* bytes of trace */
	struct byte_writer scratch;
	struct ZSTD_CCtx_s *packer;
};

/* Which intervals to decode: a flag for each. */
typedef VEC(bool) interval_set;

/* Those that return int give 0 or a negative errno. */
int checkpoints_begin(struct checkpoints *checkpoints);

/* Before a step that starts a work unit: takes one, if it is time. */
int checkpoints_offer(struct checkpoints *checkpoints, const struct callstack *cs,
		      struct ptmod_flow *flow, uint64_t tsc);
int checkpoints_note_routine(struct checkpoints *checkpoints, const struct ptmod_routine *routine);
int checkpoints_end(struct checkpoints *checkpoints, const struct ptmod_totals *totals);

/* Fills the empty @cs, and a position for each stream. */
int checkpoints_restore(const struct checkpoints *checkpoints, size_t index, struct callstack *cs,
			struct stream_position *positions);

/* The last that lies before all that happens at @tsc, or before the frame with @id begins. */
size_t checkpoints_before_time(const struct checkpoints *checkpoints, uint64_t tsc);
size_t checkpoints_before_frame(const struct checkpoints *checkpoints, uint64_t id);

bool checkpoints_have_gaps(const struct checkpoints *checkpoints);

/* Adds those with a gap, if @gaps, and those in which a routine runs that @matcher takes. */
int checkpoints_select(const struct checkpoints *checkpoints, const struct routines *routines,
		       struct matcher *matcher, bool gaps, interval_set *intervals);

/* Adds those from @first on that hold anything up to @last_tsc. */
int checkpoints_select_range(const struct checkpoints *checkpoints, size_t first, uint64_t last_tsc,
			     interval_set *intervals);

void checkpoints_free(struct checkpoints *checkpoints);

#endif
