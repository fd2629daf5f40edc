/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* The decoding of one piece. It can pause anywhere, and go on with any worker. */
#ifndef PTMOD_DECODE_SCHED_UNIT_DECODER_H
#define PTMOD_DECODE_SCHED_UNIT_DECODER_H

#include "decode/engine/slow_path.h"
#include "decode/packets/psb_reader.h"

enum job_phase {
	JOB_AT_SPAN,
	JOB_AT_PSB,
	JOB_IN_SEGMENT,
};

/* A job must not move. A zeroed one can be started, and so can one that has been used. */
struct job {
	struct piece piece;
	struct window window;
	struct walker walker;
	size_t span;
	uint8_t phase; /* enum job_phase */
	bool switch_in_due;
	uint64_t next_psb;
};

/* @opts must outlive the job. */
void job_start(struct job *job, const struct piece *piece, const struct ptmod_decode_opts *opts);

/*
 * Decodes until the piece is done, or the chunk or the worker's cache is full. With no chunk, the
 * flow is counted on the nodes and runs. @subtotals gets the totals of this call.
 */
int job_run(struct job *job, struct worker *worker, struct chunk *chunk,
	    struct subtotals *subtotals, struct ptmod_error *err);

/* One small part of that, for a caller that has attached the walker itself. */
int job_advance(struct job *job, struct ptmod_error *err);

static inline bool job_is_done(const struct job *job)
{
	return job->span == job->piece.nr_spans;
}

void job_fini(struct job *job);

#endif
