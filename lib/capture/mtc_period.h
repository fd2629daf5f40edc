/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* How often MTC packets come, unless the user says. */
#ifndef PTMOD_CAPTURE_MTC_PERIOD_H
#define PTMOD_CAPTURE_MTC_PERIOD_H

#include <stdbool.h>
#include <stdint.h>

#include "uapi/ptmod.h"

/* Code that changes is decoded whole only with at most this between two MTCs. */
#define MTC_MAX_FINE_NS 2000

struct mtc_use {
	bool flight, filtered, no_branches;
	bool stack_switches; /* breakpoints, whose hits are placed in the trace by their times */
};

/* One of @caps->mtc_periods. */
uint8_t mtc_default_period(const struct ptmod_caps *caps, struct mtc_use use);

#endif
