/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/*
 * A signal takes five stops. If a timer's period is shorter than those, the program would do nothing
 * but take its signals. So the signal is then blocked for a while, as if the timer were late. Before
 * the program could see that, at its next system call or signal, the mask is its own again.
 */
#ifndef PTMOD_CAPTURE_RELOCATE_TIMERS_H
#define PTMOD_CAPTURE_RELOCATE_TIMERS_H

#include <signal.h>

#include "util/base.h"

/* Of one thread. A zeroed one is ready. */
struct timers {
	uint64_t signals; /* a mask of those that came in a row, with no progress between */
	unsigned int in_a_row;
	uint64_t last_ns, period_ns;
	uint64_t blocked; /* by us */
};

void timers_note_signal(struct timers *timers, const siginfo_t *info, bool progress);

/* Blocks them if they are starving the stopped thread @tid. Returns for how many ns, or 0. */
uint64_t timers_block(struct timers *timers, int32_t tid);

void timers_unblock(struct timers *timers, int32_t tid);

#endif
