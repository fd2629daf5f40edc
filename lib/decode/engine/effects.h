/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/*
 * What an item does once the flow has reached its place. Both engines share this, so they report
 * the same events at the same times.
 */
#ifndef PTMOD_DECODE_ENGINE_EFFECTS_H
#define PTMOD_DECODE_ENGINE_EFFECTS_H

#include "decode/engine/state.h"

/* Before the first segment of a span, or of a part of one. exec_context_start() is due as well. */
void slow_path_start(struct slow_path *slow, const struct ptmod_cpu *cpu);

/* Reads the PSB+. The segment's bytes must stay until the state is FLOW_DONE. */
void slow_path_enter(struct slow_path *slow, const struct segment *segment);

/* The next item. An event's time holds from the moment that it is next, as in libipt. */
const struct item *slow_path_peek(struct slow_path *slow);

/* Does what the next item means. If it waits for a place, the flow must be there. */
void slow_path_apply(struct slow_path *slow);

/* Takes the next item, a TNT, in hand. Its time holds if it is the one that a branch needs. */
void slow_path_take_tnt(struct slow_path *slow, bool needed);

/* Gives up the rest of the segment. */
void slow_path_abandon(struct slow_path *slow, enum ptmod_gap_cause cause, uint32_t mapping);

/* The flow has run into missing code, or back to a call that was lost in some. */
void slow_path_lose_code(struct slow_path *slow, uint32_t mapping);

/* Deals with the next item in any state but FLOW_RUNNING. */
void slow_path_idle(struct slow_path *slow);

#endif
