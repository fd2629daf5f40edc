/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* Decoding work units into logs of runs on one thread, and having those condensed. */
#ifndef PTMOD_DECODE_SCHED_LOG_WORKER_H
#define PTMOD_DECODE_SCHED_LOG_WORKER_H

#include "decode/sched/batch_sched.h"
#include "decode/sched/flow.h"
#include "decode/sched/unit_decoder.h"

struct log_traffic {
	uint64_t bytes, runs, steps;
};

/* A zeroed one is ready. */
struct log_worker {
	run_log logs[BATCH_LANES]; /* lent to the batches while they are filled */
	void *state; /* the condenser's */
	struct log_traffic traffic;
};

/* Makes the next batch of each of @count decoders, at most BATCH_LANES. @code may be a zeroed one. */
int log_worker_fill(struct log_worker *worker, struct code_cache *code,
		    const struct flow_condenser *condenser, struct unit_decoder **decoders,
		    struct flow_batch **batches, unsigned int count, struct ptmod_error *err);

void log_worker_fini(struct log_worker *worker, const struct flow_condenser *condenser);

/* Whether a flow that has gone like this so far is quicker with many units at once. */
bool log_traffic_suits_lanes(const struct log_traffic *traffic);

void log_traffic_move(struct log_traffic *to, struct log_traffic *from);

#endif
