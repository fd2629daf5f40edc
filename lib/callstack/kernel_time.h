/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* Matches a lane's system calls and its time off the CPU with what the driver recorded of them. */
#ifndef PTMOD_CALLSTACK_KERNEL_TIME_H
#define PTMOD_CALLSTACK_KERNEL_TIME_H

#include "callstack/callstack.h"

/* @block, which the lane has just run, ends in a far call. */
void kernel_time_far_call(struct callstack *cs, struct lane *lane, const struct ptmod_block *block);

/* Due before the lane stops running. No earlier call can have a time as late as one in user code. */
static inline void kernel_time_note_clock(const struct callstack *cs, struct lane *lane)
{
	lane->kernel.in_step |= lane->state == LANE_RUNNING && !lane->kernel.lags &&
				cs->tsc > max_u64(lane->state_tsc, lane->kernel.far_return_tsc);
}

/* For each gap, and for each event while the lane's time lags. */
void kernel_time_follow_overflow(struct callstack *cs, struct lane *lane,
				 const struct ptmod_event *event);

/* The lane is interrupted at @ip, where it may have an INT 0x80. */
void kernel_time_interrupt(struct callstack *cs, struct lane *lane, uint64_t ip);

/*
 * Due before the lane's untraced time ends. In perf.data a thread that leaves its CPU shows no switch
 * until another is traced there, so only perf's record can say that it has been off the CPU.
 */
void kernel_time_find_absence(struct callstack *cs, struct lane *lane);

/* The lane is back after time off the CPU, and has spent the last @waited ticks on the recorder. */
void kernel_time_end_absence(struct callstack *cs, struct lane *lane, uint64_t waited);

/* A span of the lane begins, at a time that is exact. Due after the end of its absence. */
void kernel_time_switch_in(struct callstack *cs, struct lane *lane);

#endif
