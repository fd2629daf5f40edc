// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * The kernel runs on after a fault, and the driver has to run to stop the trace. Time is too coarse
 * to leave that out, so the end is the entry of a frame, whose id is the same in every run.
 */
#include "analysis/kernel_end.h"
#include "util/base.h"

#define DRIVER "[ptmod]"
#define TRACEPOINT_PREFIX "__traceiter_"

static const struct ptmod_frame *if_entered(const struct ptmod_frame *frame)
{
	return frame->flags & PTMOD_CALL_INFERRED ? NULL : frame;
}

static bool begins_panic(const struct ptmod_frame *frame, uint64_t ip)
{
	const struct ptmod_routine *routine = frame->routine;

	return routine->function && ip - routine->ip < routine->function->size;
}

const struct ptmod_frame *kernel_end_at_stop(const struct ptmod_kernel_stop *stop,
					     const struct ptmod_frame *frames, size_t count)
{
	for (size_t i = count; stop->has_ip && i--;) {
		if (stop->kind != PTMOD_STOP_PANIC) {
			if (frames[i].kind == PTMOD_FRAME_INTERRUPT && frames[i].site == stop->ip)
				return if_entered(&frames[i]);
		} else if (begins_panic(&frames[i], stop->ip)) {
			/* In newer kernels, that is vpanic(). */
			i -= i && !strcmp(frames[i - 1].routine->name, "panic");
			return if_entered(&frames[i]);
		}
	}
	return NULL;
}

const struct ptmod_frame *kernel_end_at_driver(const struct ptmod_frame *frames, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		const struct ptmod_object *object = frames[i].routine->object;

		if (!object || object->kind != PTMOD_OBJECT_KERNEL ||
		    strcmp(object->name, DRIVER) != 0)
			continue;
		i -= i && !strncmp(frames[i - 1].routine->name, TRACEPOINT_PREFIX,
				   strlen(TRACEPOINT_PREFIX));
		return if_entered(&frames[i]);
	}
	return NULL;
}

bool frame_cut_take_call(struct frame_cut *cut, const struct ptmod_call *call)
{
	if (!cut->armed || cut->reached || call->type != PTMOD_CALL_ENTER ||
	    call->frame->id != cut->id)
		return false;
	cut->reached = true;
	cut->instructions = call->lane->instructions;
	return true;
}

bool frame_cut_trim_step(struct frame_cut *cut, const struct ptmod_lane *lane,
			 struct ptmod_step *step)
{
	uint64_t beyond = lane->instructions - cut->instructions;

	if (!cut->reached || cut->passed)
		return !cut->passed;
	cut->passed = true;
	while (step->nr_blocks && step->blocks[step->nr_blocks - 1]->nr_insns <= beyond)
		beyond -= step->blocks[--step->nr_blocks]->nr_insns;
	return true;
}
