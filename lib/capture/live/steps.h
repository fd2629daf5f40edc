/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* Decodes live trace into steps for the caller, where the workers would only count it. */
#ifndef PTMOD_CAPTURE_LIVE_STEPS_H
#define PTMOD_CAPTURE_LIVE_STEPS_H

#include <ptmod/live.h>

#include "decode/sched/driver.h"
#include "decode/sched/originals.h"

/* Zero all but the first two to begin. It must not move. */
struct steps {
	const struct ptmod_live_opts *opts;
	const struct ptmod_decode_opts *decode;
	struct image *image;
	struct originals originals;
	struct driver driver;
	bool continued; /* so the unit's first switch-in is no real one */
};

/* With @continued, the work unit's thread was on the CPU already. */
int steps_add(struct steps *steps, const struct work_unit *unit, bool continued,
	      struct ptmod_error *err);

void steps_fini(struct steps *steps);

#endif
