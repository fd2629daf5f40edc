// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/* Frames are cut to the window only in reports: the rules go on seeing them as they are. */
#include "callstack/window.h"

int window_call(struct window *window, struct ptmod_call *call)
{
	uint32_t index = call->lane->index;
	const struct window_lane *lane;
	struct ptmod_frame frame;
	struct ptmod_call cut;

	if (call->type == PTMOD_CALL_GAP)
		return window->call(window->arg, call);
	if (index >= window->lanes.len || !window->lanes.at[index].has_run)
		return 0;
	if (likely(!call->frame || call->frame->id > window->last_earlier))
		return window->call(window->arg, call);

	lane = &window->lanes.at[index];
	frame = *call->frame;
	cut = *call;
	frame.flags |= PTMOD_CALL_INFERRED | PTMOD_CALL_EARLIER;
	frame.start_tsc = max_u64(frame.start_tsc, lane->tsc);
	cut.frame = &frame;
	cut.ticks -= min_u64(cut.ticks, frame.start_tsc - call->frame->start_tsc);
	cut.instructions = min_u64(cut.instructions, call->lane->instructions - lane->instructions);
	return window->call(window->arg, &cut);
}

int window_step(struct window *window, struct callstack *cs, const struct ptmod_step *step)
{
	struct window_lane *known;
	struct lane *lane;

	if (!step->nr_blocks)
		return 0;
	lane = callstack_lane(cs, step->context);
	known = lane ? vec_slot(&window->lanes, lane->public.index) : NULL;
	if (!known)
		return -ENOMEM;
	if (likely(known->has_run))
		return 0;
	cs->tsc = max_u64(cs->tsc, step->tsc);
	*known = (struct window_lane){ true, cs->tsc, lane->public.instructions };
	/* What it has waited for so far lies before its first frame. */
	lane->state_tsc = cs->tsc;
	lane->last_tsc = cs->tsc;
	lane->context = *step->context;
	vec_for_each(frame, &lane->stack.frames) {
		struct ptmod_frame entered = frame->public;
		struct ptmod_call call = { .type = PTMOD_CALL_ENTER, .frame = &entered };

		entered.flags &= ~PTMOD_CALL_RESUMED;
		if (!frame->hidden)
			stack_report(cs, lane, &call);
	}
	return cs->error;
}
