/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* Whose trace it is, in a span that has the kernel's flow through context switches. */
#ifndef PTMOD_DECODE_ENGINE_MARKED_SWITCH_H
#define PTMOD_DECODE_ENGINE_MARKED_SWITCH_H

#include "decode/engine/state.h"

/* Due once the time of a PSB+ is known. Finds the thread that runs there. */
void marked_switch_enter(struct slow_path *slow);

/* Passes the switches up to @tsc without having seen them. In a gap, each thread gets its own. */
void marked_switch_pass(struct exec_context *exec, uint64_t tsc);

/* The rest of the segment was passed over, so each thread that ran in it has a gap. */
void marked_switch_lose_segment(struct slow_path *slow, enum ptmod_gap_cause cause);

/* Due at each TIP. */
static inline void marked_switch_note_target(struct exec_context *exec, uint64_t ip)
{
	if (unlikely(ip == exec->marks.next_ip) && ip)
		marked_switch_pass(exec, exec->marks.next_tsc);
}

/* The next switch's TIP does not begin before this place in the segment. */
const uint8_t *marked_switch_bound(struct slow_path *slow);

#endif
