// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
#include "capture/live/steps.h"

static int fill_batch(struct steps *steps, struct image *image, struct ptmod_error *err)
{
	struct code_cache *code = &steps->code;
	struct flow_batch *batch = &steps->batch;
	int status;

	flow_batch_clear(batch);
	if (!steps->has_code)
		steps->has_code = !code_cache_init(code, image, steps->decode->cache_bytes, true);
	if (!steps->has_code || (code_cache_needs_flush(code) && code_cache_flush(code)))
		return error_nomem(err);
	status = unit_decoder_run(&steps->decoder, code, batch, &batch->subtotals, err);
	totals_add(&steps->totals, &batch->subtotals, 0);
	return status;
}

int steps_add(struct steps *steps, const struct work_unit *unit, bool continued,
	      struct ptmod_error *err)
{
	int status = 0;

	if (!span_is_wanted(unit->spans, steps->decode))
		return 0;
	unit_decoder_start(&steps->decoder, unit, steps->decode);
	while (!status && !unit_decoder_is_done(&steps->decoder)) {
		status = fill_batch(steps, unit->trace->image, err);
		for (size_t i = 0; !status && i < steps->batch.steps.len; i++) {
			struct ptmod_step step = flow_batch_step(&steps->batch, i);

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
	flow_batch_fini(&steps->batch);
	unit_decoder_fini(&steps->decoder);
	if (steps->has_code)
		code_cache_fini(&steps->code);
}
