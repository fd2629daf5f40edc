// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
#include "capture/live/steps.h"

static int fill_chunk(struct steps *steps, struct image *image, struct ptmod_error *err)
{
	struct worker *worker = &steps->worker;
	struct chunk *chunk = &steps->chunk;
	int status;

	chunk_clear(chunk);
	if (!steps->has_worker)
		steps->has_worker = !worker_init(worker, image, steps->decode->cache_bytes, true);
	if (!steps->has_worker || (worker_is_spent(worker) && worker_flush(worker)))
		return error_nomem(err);
	status = job_run(&steps->job, worker, chunk, &chunk->subtotals, err);
	totals_add(&steps->totals, &chunk->subtotals, 0);
	return status;
}

int steps_add(struct steps *steps, const struct piece *piece, bool continued,
	      struct ptmod_error *err)
{
	int status = 0;

	if (!span_is_wanted(piece->spans, steps->decode))
		return 0;
	job_start(&steps->job, piece, steps->decode);
	while (!status && !job_is_done(&steps->job)) {
		status = fill_chunk(steps, piece->trace->image, err);
		for (size_t i = 0; !status && i < steps->chunk.steps.len; i++) {
			struct ptmod_step step = chunk_step(&steps->chunk, i);

			if (continued && step.event && step.event->type == PTMOD_EVENT_SWITCH_IN)
				continued = false;
			else
				status = steps->opts->step(steps->opts->step_arg, &step, err);
		}
	}
	return status;
}

void steps_fini(struct steps *steps)
{
	chunk_fini(&steps->chunk);
	job_fini(&steps->job);
	if (steps->has_worker)
		worker_fini(&steps->worker);
}
