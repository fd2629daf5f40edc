/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/*
 * The one loop that drives a unit decoder, for flows, counts, edges and live steps. A code cache is
 * flushed only while the slow path is detached, since it then holds addresses and no node.
 */
#ifndef PTMOD_DECODE_SCHED_DRIVER_H
#define PTMOD_DECODE_SCHED_DRIVER_H

#include "decode/sched/unit_decoder.h"

/*
 * Decodes until the unit is done, or @batch or the cache is full. With no batch, the flow is
 * counted on the nodes and runs. @subtotals gets the totals of this call.
 */
int driver_run(struct unit_decoder *decoder, struct code_cache *code, struct flow_batch *batch,
	       struct subtotals *subtotals, struct ptmod_error *err);

/* Empties @batch and decodes the next part of the flow into it. @code may be a zeroed one. */
int driver_fill(struct unit_decoder *decoder, struct code_cache *code, struct flow_batch *batch,
		struct ptmod_error *err);

/* All that one thread needs to decode flow by itself. Zero it to begin. It must not move. */
struct driver {
	struct code_cache code;
	struct unit_decoder decoder;
	struct flow_batch batch;
	struct ptmod_totals totals; /* of all calls of driver_for_each_step() */
};

typedef int driver_step_fn(void *arg, const struct ptmod_step *step, struct ptmod_error *err);

/* Gives @take each step of the unit that @driver->decoder was started on, until it fails. */
int driver_for_each_step(struct driver *driver, driver_step_fn *take, void *arg,
			 struct ptmod_error *err);

/*
 * Refills the batch from one unit_decoder_advance(). The slow path must be attached, and stays so:
 * to attach it for each node would look up the whole return stack each time.
 */
int driver_single_step(struct driver *driver, struct ptmod_error *err);

void driver_fini(struct driver *driver);

#endif
