/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* Where a thread's own story ends in the kernel, and the reporting or the recording of it begins. */
#ifndef PTMOD_ANALYSIS_KERNEL_END_H
#define PTMOD_ANALYSIS_KERNEL_END_H

#include <ptmod/calls.h>

/* Both take a stack with its outermost frame first, and return the first to leave out, or NULL. */

/* The fault, the call of panic() or the NMI that @stop tells of. */
const struct ptmod_frame *kernel_end_at_stop(const struct ptmod_kernel_stop *stop,
					     const struct ptmod_frame *frames, size_t count);

/* The driver, in which every trace of the kernel ends. */
const struct ptmod_frame *kernel_end_at_driver(const struct ptmod_frame *frames, size_t count);

/* Ends a history where one frame is entered. A zeroed one never does. */
struct frame_cut {
	bool armed, reached, passed;
	uint64_t id; /* of the frame */
	uint64_t instructions; /* of its lane, until then */
};

/* Whether @call enters that frame. */
bool frame_cut_take_call(struct frame_cut *cut, const struct ptmod_call *call);

/* Drops what @step of the frame's lane has beyond that. False if nothing is left. */
bool frame_cut_trim_step(struct frame_cut *cut, const struct ptmod_lane *lane,
			 struct ptmod_step *step);

#endif
