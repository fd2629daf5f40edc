/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* The cause under which trace that a recording has lost is reported. */
#ifndef PTMOD_DECODE_PACKETS_GAP_H
#define PTMOD_DECODE_PACKETS_GAP_H

#include <ptmod/flow.h>

#include "recording/trace.h"

/* @otherwise stands for no loss, and for a kind that this version does not know. */
static inline enum ptmod_gap_cause gap_cause_of_loss(enum trace_loss loss,
						     enum ptmod_gap_cause otherwise)
{
	static const uint8_t causes[] = {
		[TRACE_LOSS_RING_FULL] = PTMOD_GAP_RING_FULL,
		[TRACE_LOSS_HARDWARE] = PTMOD_GAP_HARDWARE,
		[TRACE_LOSS_OFFLINE] = PTMOD_GAP_OFFLINE,
		[TRACE_LOSS_FILE] = PTMOD_GAP_FILE,
		[TRACE_LOSS_SIDEBAND] = PTMOD_GAP_SIDEBAND,
		[TRACE_LOSS_PAUSED] = PTMOD_GAP_PAUSED,
		[TRACE_LOSS_OTHER_CPU] = PTMOD_GAP_OTHER_CPU,
		[TRACE_LOSS_VMX] = PTMOD_GAP_VMX,
		[TRACE_LOSS_NO_MEMORY] = PTMOD_GAP_NO_MEMORY,
		[TRACE_LOSS_LENT] = PTMOD_GAP_LENT,
		[TRACE_LOSS_OVERWRITTEN] = PTMOD_GAP_OVERWRITTEN,
	};

	return loss && (size_t)loss < ARRAY_SIZE(causes) ? causes[loss] : otherwise;
}

#endif
