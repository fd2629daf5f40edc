/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* Turns the flow through the copies of record --mem into that of the program itself. */
#ifndef PTMOD_DECODE_SCHED_ORIGINALS_H
#define PTMOD_DECODE_SCHED_ORIGINALS_H

#include <ptmod/decode.h>

#include "image/relocated.h"
#include "util/pool.h"

struct original_block;

/* What has been told of a thread. */
struct original_thread {
	const struct original_block *last; /* if its last step ended in a copy */
	uint64_t next_ip; /* after its last block */
	uint64_t left_at; /* where it is to resume, or 0 */
	bool enabled;
	bool lost; /* it is in a gap of our own */
};

/* A zeroed one is ready. */
struct originals {
	struct map blocks;
	struct pool pool;
	struct map thread_index;
	VEC(struct original_thread) threads;
	struct original_thread *latest;
	int32_t latest_tid;
	VEC(const struct ptmod_block *) step_blocks;
	struct ptmod_event event;
	uint64_t instructions;
	struct ptmod_gap_total no_code;
};

/*
 * Rewrites @step, which then lasts until the next call. Returns 1, or 0 if nothing of it is the
 * program's, or -ENOMEM.
 */
int originals_step(struct originals *originals, struct image *image, struct ptmod_step *step);

/* Makes the totals of the copies those of the steps so far. */
void originals_total(const struct originals *originals, const struct image *image,
		     struct ptmod_totals *totals);

/* Forgets the threads and the totals, for a flow that starts anew. */
void originals_restart(struct originals *originals);

void originals_free(struct originals *originals);

/* For decoders that would show the copies. Returns 0 if @image has none. */
int originals_refuse(const struct image *image, const char *what, struct ptmod_error *err);

#endif
