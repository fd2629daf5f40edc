// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * Runs on the one worker that makes steps, so the program's handler is never called twice at once.
 */
#include "capture/live/steps.h"

static int give_step(void *arg, const struct ptmod_step *step, struct ptmod_error *err)
{
	struct steps *steps = arg;
	struct ptmod_step original;

	if (image_is_relocated(steps->image)) {
		int status;

		original = *step;
		step = &original;
		status = originals_step(&steps->originals, steps->image, &original);
		if (status <= 0)
			return status ? error_nomem(err) : 0;
	}
	if (!steps->continued || !step->event || step->event->type != PTMOD_EVENT_SWITCH_IN)
		return steps->opts->step(steps->opts->step_arg, step, err);
	steps->continued = false;
	return 0;
}

int steps_add(struct steps *steps, const struct work_unit *unit, bool continued,
	      struct ptmod_error *err)
{
	if (!span_is_wanted(unit->spans, steps->decode))
		return 0;
	steps->continued = continued;
	steps->image = unit->trace->image;
	unit_decoder_start(&steps->driver.decoder, unit, steps->decode);
	return driver_for_each_step(&steps->driver, give_step, steps, err);
}

void steps_fini(struct steps *steps)
{
	driver_fini(&steps->driver);
	originals_free(&steps->originals);
}
