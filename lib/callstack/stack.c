// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
#include "callstack/callstack.h"

static void tell_enter(struct tracker *tracker, struct lane *lane, struct frame *frame)
{
	struct ptmod_call call = { .type = PTMOD_CALL_ENTER, .frame = &frame->public };

	frame->hidden = false;
	stack_tell(tracker, lane, &call);
}

static void tell_leave(struct tracker *tracker, struct lane *lane, struct frame *frame,
		       uint16_t flags)
{
	uint64_t end = flags & PTMOD_CALL_CUT ? lane->last_tsc : tracker->tsc;
	struct ptmod_call call = {
		.type = PTMOD_CALL_LEAVE,
		.frame = &frame->public,
		.ticks = end - min_u64(end, frame->public.start_tsc),
		.instructions = lane->public.instructions - frame->start_instructions,
	};

	frame->public.flags |= flags;
	stack_tell(tracker, lane, &call);
	frame->public.flags &= ~flags;
}

void stack_reveal(struct tracker *tracker, struct lane *lane)
{
	struct frame *top = lane_top(lane);

	if (!top || !top->hidden)
		return;
	/* Other lanes may have been told of since it was pushed. */
	top->public.start_tsc = tracker->tsc;
	tell_enter(tracker, lane, top);
}

struct frame *stack_push(struct tracker *tracker, struct lane *lane, const struct routine *routine,
			 enum ptmod_frame_kind kind, uint64_t return_ip)
{
	struct stack *stack = &lane->stack;
	struct frame *frame;

	stack_reveal(tracker, lane);
	if (unlikely(stack->frames.len >= PTMOD_MAX_DEPTH)) {
		stack_pop_to(tracker, lane, 0, PTMOD_CALL_CUT);
		stack->born = tracker->moment;
	}
	if (!routine || vec_reserve(&stack->frames, 1)) {
		tracker_note(tracker, -ENOMEM);
		return NULL;
	}
	frame = stack_add(tracker, lane, routine, kind, return_ip);
	frame->hidden = true;
	frame->traits = routine->traits;
	if (kind == PTMOD_FRAME_TAIL && stack->frames.len > 1)
		frame->traits |= frame[-1].traits & ~(TRAIT_STUB | TRAIT_COLD);
	lane->started = true;
	return frame;
}

static const struct routine *routine_at(struct tracker *tracker, const struct place *place)
{
	return place->routine ?: routines_unnamed(tracker->routines, place->mapping, place->ip);
}

struct frame *stack_enter(struct tracker *tracker, struct lane *lane, const struct place *place,
			  enum ptmod_frame_kind kind, uint64_t return_ip)
{
	struct frame *frame =
		stack_push(tracker, lane, routine_at(tracker, place), kind, return_ip);

	if (frame)
		tell_enter(tracker, lane, frame);
	return frame;
}

void stack_pop_to(struct tracker *tracker, struct lane *lane, size_t depth, uint16_t flags)
{
	for (; lane->stack.frames.len > depth; lane->stack.frames.len--) {
		struct frame *top = lane_top(lane);

		if (!top->hidden)
			tell_leave(tracker, lane, top, flags);
	}
}

const struct hindsight *stack_hindsight(struct tracker *tracker)
{
	const struct hindsight *hindsight = NULL;

	if (tracker->observer.hindsight && !tracker->error)
		tracker_note(tracker,
			     tracker->observer.hindsight(tracker->observer.arg, &hindsight));
	return hindsight;
}

void hindsight_free(struct hindsight *hindsight)
{
	vec_free(&hindsight->outers);
	map_free(&hindsight->outermost);
	map_free(&hindsight->switches);
}

/* Enters a frame whose call was not seen, and which returns to @caller if that is not NULL. */
static void enter_inferred(struct tracker *tracker, struct lane *lane, const struct place *place,
			   const struct outer *caller, bool inferred)
{
	struct frame *frame = stack_push(tracker, lane, routine_at(tracker, place),
					 caller ? caller->callee_kind : PTMOD_FRAME_CALL,
					 caller ? caller->ip : 0);

	if (!frame)
		return;
	frame->public.site = caller ? caller->ip - !frame_is_handler(frame) : 0;
	frame->public.site_mapping = caller ? caller->mapping : 0;
	frame->public.flags = inferred ? PTMOD_CALL_INFERRED : 0;
	tell_enter(tracker, lane, frame);
}

/* Returns the innermost of the callers that it entered, or NULL. */
static const struct outer *enter_callers(struct tracker *tracker, struct lane *lane)
{
	const struct hindsight *hindsight = stack_hindsight(tracker);
	const struct outer *caller = NULL;
	const uint64_t *outermost;

	outermost = hindsight ? map_find(&hindsight->outermost, lane->stack.born, 0) : NULL;
	for (uint32_t next = outermost ? *outermost : 0; next; next = caller->inner) {
		const struct outer *outer = &hindsight->outers.at[next - 1];
		const struct place *place =
			routines_place(tracker->routines, outer->mapping, outer->ip);

		if (!place) {
			tracker_note(tracker, -ENOMEM);
			break;
		}
		enter_inferred(tracker, lane, place, caller, true);
		caller = outer;
	}
	return caller;
}

void stack_begin(struct tracker *tracker, struct lane *lane, const struct place *place,
		 bool has_callers)
{
	const struct outer *caller = NULL;

	lane->stack.born = tracker->moment;
	lane->stack.cr3 = lane->context.cr3;
	if (has_callers)
		caller = enter_callers(tracker, lane);
	enter_inferred(tracker, lane, place, caller, has_callers && !place_is_start(place));
}

static int learn_caller(struct hindsight *learnt, uint64_t born, struct outer outer)
{
	uint64_t *outermost;

	/* Returns without end, as from a wrong binary, must not use up the memory. */
	if (learnt->outers.len >= 16 * PTMOD_MAX_DEPTH)
		return 0;
	outermost = map_insert(&learnt->outermost, born, 0);
	if (!outermost)
		return -ENOMEM;
	outer.inner = *outermost;
	if (vec_push(&learnt->outers, outer))
		return -ENOMEM;
	*outermost = learnt->outers.len;
	return 0;
}

void stack_underflow(struct tracker *tracker, struct lane *lane, const struct place *place,
		     enum ptmod_frame_kind callee_kind)
{
	struct outer outer = { .ip = place->ip,
			       .mapping = place->mapping,
			       .callee_kind = callee_kind };

	if (tracker->learnt && !lane->stack.frames.len)
		tracker_note(tracker, learn_caller(tracker->learnt, lane->stack.born, outer));
	enter_inferred(tracker, lane, place, NULL, true);
}

void stack_suspend(struct tracker *tracker, struct lane *lane)
{
	stack_reveal(tracker, lane);
	for (size_t i = lane->stack.frames.len; i--;)
		tell_leave(tracker, lane, &lane->stack.frames.at[i], PTMOD_CALL_SUSPENDED);
	lane->stack.parked_instructions = lane->public.instructions;
}

void stack_resume(struct tracker *tracker, struct lane *lane)
{
	vec_for_each(frame, &lane->stack.frames) {
		frame->start_instructions +=
			lane->public.instructions - lane->stack.parked_instructions;
		frame->public.flags |= PTMOD_CALL_RESUMED;
		tell_enter(tracker, lane, frame);
	}
}
