/* SPDX-License-Identifier: GPL-2.0 */
/* Triggers on code. */
#ifndef PTMOD_BREAKPOINT_H
#define PTMOD_BREAKPOINT_H

#include "ring.h"
#include "task.h"

static inline bool ptmod_trigger_times_calls(u32 kind)
{
	return kind == PTMOD_TRIGGER_SLOW_CALL || kind == PTMOD_TRIGGER_SLOW_GO_CALL;
}

void ptmod_watch_stop_clock(struct ptmod_task *task);
void ptmod_watch_start_clock(struct ptmod_task *task);
void ptmod_watch_time_calls(struct ptmod_task *task);
int ptmod_watch_move(struct ptmod_watch *watch, unsigned long address, bool renew);
int ptmod_breakpoints_arm_cpu(struct ptmod_ring *ring);
void ptmod_breakpoints_disarm_cpu(struct ptmod_ring *ring);

#endif
