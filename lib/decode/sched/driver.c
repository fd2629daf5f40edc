// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * Driving a unit decoder. The cache notes a lack of memory in @failed and carries on, so each call
 * here turns that into an error before its results can be used.
 */
#include "decode/sched/driver.h"

int driver_run(struct unit_decoder *decoder, struct code_cache *code, struct flow_batch *batch,
	       struct subtotals *subtotals, struct ptmod_error *err)
{
	struct slow_path *slow = &decoder->slow;
	int ret = 0;

	slow_path_attach(slow, code, batch);
	while (!ret && !unit_decoder_is_done(decoder)) {
		ret = unit_decoder_advance(decoder, err);
		if (slow_path_must_pause(slow) ||
		    (decoder->pauses_at_psb && decoder->phase == UNIT_AT_PSB))
			break;
	}
	slow_path_detach(slow, subtotals);
	return !ret && code->cache.failed ? error_nomem(err) : ret;
}

int driver_fill(struct unit_decoder *decoder, struct code_cache *code, struct flow_batch *batch,
		struct ptmod_error *err)
{
	uint64_t ceiling = decoder->slow.exec.emitter.opts->cache_bytes;

	flow_batch_clear(batch);
	if ((!code->ceiling && code_cache_init(code, decoder->unit.trace->image, ceiling, true)) ||
	    (code_cache_needs_flush(code) && code_cache_flush(code)))
		return error_nomem(err);
	return driver_run(decoder, code, batch, &batch->subtotals, err);
}

int driver_for_each_step(struct driver *driver, driver_step_fn *take, void *arg,
			 struct ptmod_error *err)
{
	int ret = 0;

	while (!ret && !unit_decoder_is_done(&driver->decoder)) {
		ret = driver_fill(&driver->decoder, &driver->code, &driver->batch, err);
		totals_add(&driver->totals, &driver->batch.subtotals, 0);
		for (size_t i = 0; !ret && i < driver->batch.steps.len; i++) {
			struct ptmod_step step = flow_batch_step(&driver->batch, i);

			ret = take(arg, &step, err);
		}
	}
	return ret;
}

int driver_single_step(struct driver *driver, struct ptmod_error *err)
{
	struct slow_path *slow = &driver->decoder.slow;
	struct subtotals unused;
	int ret;

	flow_batch_clear(&driver->batch);
	if (code_cache_needs_flush(&driver->code)) {
		slow_path_detach(slow, &unused);
		ret = code_cache_flush(&driver->code);
		slow_path_attach(slow, &driver->code, NULL);
		if (ret)
			return error_nomem(err);
	}
	emitter_attach(&slow->exec.emitter, &driver->code, &driver->batch);
	ret = unit_decoder_advance(&driver->decoder, err);
	emitter_detach(&slow->exec.emitter, &unused);
	return !ret && driver->code.cache.failed ? error_nomem(err) : ret;
}

void driver_fini(struct driver *driver)
{
	flow_batch_fini(&driver->batch);
	unit_decoder_fini(&driver->decoder);
	code_cache_fini(&driver->code);
}
