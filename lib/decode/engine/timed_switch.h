/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* Whose trace it is, in a span that goes on across context switches. */
#ifndef PTMOD_DECODE_ENGINE_TIMED_SWITCH_H
#define PTMOD_DECODE_ENGINE_TIMED_SWITCH_H

#include "decode/engine/state.h"

/*
 * Due at a TIP.PGE. Passes the switches that lie before it. If the trace cannot tell which those
 * are, it drops all up to the TIP.PGD as a gap, and returns false.
 */
bool timed_switch_place(struct slow_path *slow);

/* The rest of the segment was passed over, so each thread that ran in it has a gap. */
void timed_switch_lose_segment(struct slow_path *slow, enum ptmod_gap_cause cause);

#endif
