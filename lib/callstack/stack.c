// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * Pushes and pops frames, and reports them to the observer.
 *
 * - A frame is pushed hidden. Its leave is reported only if its enter was.
 * - A trace can begin in the middle of a stack, whose callers show only as they are returned to. A
 *   pass that runs ahead notes them under the moment at which that stack began, and later passes
 *   enter them at that moment.
 * - A suspended stack is reported as left, and as entered again when it resumes, so that the calls
 *   of a lane nest even across a switch.
 */
#include "callstack/callstack.h"
#include "recording/reader.h"

static void report_enter(struct callstack *cs, struct lane *lane, struct frame *frame)
{
	struct ptmod_call call = { .type = PTMOD_CALL_ENTER, .frame = &frame->public };

	frame->hidden = false;
	stack_report(cs, lane, &call);
}

static void report_leave(struct callstack *cs, struct lane *lane, struct frame *frame,
			 uint16_t flags)
{
	/* A cut frame is not charged for the time in which nothing is known of it. */
	uint64_t end = flags & PTMOD_CALL_CUT ? lane->last_tsc : cs->tsc;
	struct ptmod_call call = {
		.type = PTMOD_CALL_LEAVE,
		.frame = &frame->public,
		.ticks = end - min_u64(end, frame->public.start_tsc),
		.instructions = lane->public.instructions - frame->start_instructions,
	};

	/* For this report alone, as a suspended frame lives on. */
	frame->public.flags |= flags;
	stack_report(cs, lane, &call);
	frame->public.flags &= ~flags;
}

void stack_reveal(struct callstack *cs, struct lane *lane)
{
	struct frame *top = lane_top(lane);

	if (!top || !top->hidden)
		return;
	/* Other lanes may have been told of since it was pushed. */
	top->public.start_tsc = cs->tsc;
	report_enter(cs, lane, top);
}

/* A throw or a switch is still one after it has jumped to a helper. */
static void inherit(struct frame *frame, const struct frame *jumper)
{
	frame->traits |=
		jumper->traits & (TRAIT_SETJMP | TRAIT_UNWINDS | TRAIT_THROWS | TRAIT_EXECS);
	if (!jumper->loaded_sp)
		return;
	frame->traits |= jumper->traits & TRAITS_OF_SWITCH;
	frame->loaded_sp = true;
}

struct frame *stack_push(struct callstack *cs, struct lane *lane, const struct place *place,
			 enum ptmod_frame_kind kind, uint64_t return_ip)
{
	const struct routine *routine =
		place->routine ?: routines_unnamed(cs->routines, place->mapping, place->ip);
	struct stack *stack = &lane->stack;
	struct frame *frame;

	stack_reveal(cs, lane);
	/* Calls that never return must not use up the memory. */
	if (unlikely(stack->frames.len >= PTMOD_MAX_DEPTH)) {
		trace_warn(cs->routines->trace,
			   "a stack grew beyond %d frames; it was cut there, and begun anew",
			   PTMOD_MAX_DEPTH);
		stack_pop_to(cs, lane, 0, PTMOD_CALL_CUT);
		stack->began = lane_moment(lane);
	}
	if (!routine || vec_reserve(&stack->frames, 1)) {
		callstack_note_error(cs, -ENOMEM);
		return NULL;
	}
	frame = stack_add(cs, lane, routine, kind, return_ip);
	frame->hidden = true;
	frame->traits = routine->traits;
	frame->entry_ip = place->routine ? place->first : place->ip;
	/* Linux's switch is entered with the new stack pointer. */
	frame->loaded_sp = routine->traits & TRAIT_SWITCHES && !routine->use;
	if (kind == PTMOD_FRAME_TAIL && stack->frames.len > 1)
		inherit(frame, frame - 1);
	lane->started = true;
	return frame;
}

struct frame *stack_enter(struct callstack *cs, struct lane *lane, const struct place *place,
			  enum ptmod_frame_kind kind, uint64_t return_ip)
{
	struct frame *frame = stack_push(cs, lane, place, kind, return_ip);

	if (frame)
		report_enter(cs, lane, frame);
	return frame;
}

void stack_pop_to(struct callstack *cs, struct lane *lane, size_t depth, uint16_t flags)
{
	for (; lane->stack.frames.len > depth; lane->stack.frames.len--) {
		struct frame *top = lane_top(lane);

		if (!top->hidden)
			report_leave(cs, lane, top, flags);
	}
}

const struct inferred_callers *stack_inferred_callers(struct callstack *cs)
{
	const struct inferred_callers *inferred = NULL;

	if (cs->observer.inferred && !cs->error)
		callstack_note_error(cs, cs->observer.inferred(cs->observer.arg, &inferred));
	return inferred;
}

void inferred_callers_free(struct inferred_callers *inferred)
{
	vec_free(&inferred->callers);
	map_free(&inferred->outermost);
	vec_free(&inferred->returns);
	map_free(&inferred->return_index);
	map_free(&inferred->doubts);
}

/* Enters a frame whose call was not seen, and which returns to @caller if that is not NULL. */
static void enter_inferred(struct callstack *cs, struct lane *lane, const struct place *place,
			   const struct inferred_caller *caller, bool unseen)
{
	struct frame *frame =
		stack_push(cs, lane, place, caller ? caller->callee_kind : PTMOD_FRAME_CALL,
			   caller ? caller->ip : 0);

	if (!frame)
		return;
	/*
	 * The byte before a return address lies in the call. A handler returns to the site itself.
	 */
	frame->public.site = caller ? caller->ip - !frame_is_handler(frame) : 0;
	frame->public.site_mapping = caller ? caller->mapping : 0;
	frame->public.flags = unseen ? PTMOD_CALL_INFERRED : 0;
	report_enter(cs, lane, frame);
}

/* Returns the innermost of the callers that it entered, or NULL. */
static const struct inferred_caller *enter_callers(struct callstack *cs, struct lane *lane)
{
	const struct inferred_callers *inferred = stack_inferred_callers(cs);
	const struct inferred_caller *caller = NULL;
	const uint64_t *outermost;

	outermost = inferred ? map_find(&inferred->outermost, lane->stack.began, 0) : NULL;
	for (uint32_t next = outermost ? *outermost : 0; next; next = caller->inner) {
		const struct inferred_caller *found = &inferred->callers.at[next - 1];
		const struct place *place = routines_place(cs->routines, found->mapping, found->ip);

		if (!place) {
			callstack_note_error(cs, -ENOMEM);
			break;
		}
		enter_inferred(cs, lane, place, caller, true);
		caller = found;
	}
	return caller;
}

void stack_begin(struct callstack *cs, struct lane *lane, const struct place *place,
		 bool has_callers)
{
	/* Before a gap, or as another task of a guest, it may have been entered and interrupted. */
	bool may_go_on = !lane->started && (lane->public.instructions || lane->context.guest);
	const struct inferred_caller *caller = NULL;

	lane->stack.began = lane_moment(lane);
	if (has_callers)
		caller = enter_callers(cs, lane);
	enter_inferred(cs, lane, place, caller,
		       has_callers && (may_go_on || !place_is_start(place)));
}

static int learn_caller(struct inferred_callers *learnt, uint64_t began,
			struct inferred_caller found)
{
	uint64_t *outermost;

	/* Returns without end, as from a wrong binary, must not use up the memory. */
	if (learnt->callers.len >= PTMOD_MAX_DEPTH)
		return 0;
	outermost = map_insert(&learnt->outermost, began, 0);
	if (!outermost)
		return -ENOMEM;
	found.inner = *outermost;
	if (vec_push(&learnt->callers, found))
		return -ENOMEM;
	*outermost = learnt->callers.len;
	return 0;
}

void stack_underflow(struct callstack *cs, struct lane *lane, const struct place *place,
		     enum ptmod_frame_kind callee_kind)
{
	struct inferred_caller found = { .ip = place->ip,
					 .mapping = place->mapping,
					 .callee_kind = callee_kind };

	if (cs->learnt && !lane->stack.frames.len)
		callstack_note_error(cs, learn_caller(cs->learnt, lane->stack.began, found));
	enter_inferred(cs, lane, place, NULL, true);
}

/* The frame to which a call or setjmp returns at @ip. */
size_t stack_find_address(const struct stack *stack, size_t floor, size_t end, uint64_t ip)
{
	for (size_t i = end; i-- > floor;) {
		const struct frame *callee = &stack->frames.at[i + 1];

		if (stack->frames.at[i].setjmp_ip == ip ||
		    (i + 1 < stack->frames.len && callee->return_ip == ip &&
		     callee->public.kind != PTMOD_FRAME_TAIL))
			return i;
	}
	return NO_FRAME;
}

/* A compiler moves unlikely code, landing pads among it, to a symbol NAME.cold. */
static bool holds(const struct frame *frame, const struct routine *routine)
{
	const struct ptmod_function *function = frame->public.routine->function;
	size_t length;

	if (frame_routine(frame) == routine || frame->masked == routine->public.index + 1)
		return true;
	if (!function || !(routine->traits & TRAIT_COLD))
		return false;
	length = strlen(function->symbol);
	return !strncmp(routine->public.function->symbol, function->symbol, length) &&
	       !strncmp(routine->public.function->symbol + length, ".cold", 5);
}

size_t stack_find_routine(const struct stack *stack, size_t floor, size_t end,
			  const struct routine *routine)
{
	for (size_t i = end; routine && i-- > floor;) {
		if (holds(&stack->frames.at[i], routine))
			return i;
	}
	return NO_FRAME;
}

void stack_mark_ambiguous(struct stack *stack, size_t first, size_t end)
{
	while (first < end)
		stack->frames.at[first++].public.flags |= PTMOD_CALL_AMBIGUOUS;
}

void stack_mask(struct callstack *cs, struct stack *stack, size_t first, size_t end)
{
	const struct routine *ambiguous = first < end ? routines_ambiguous(cs->routines) : NULL;

	if (first < end && !ambiguous)
		callstack_note_error(cs, -ENOMEM);
	for (size_t i = first; ambiguous && i < end; i++) {
		struct frame *frame = &stack->frames.at[i];

		frame->masked = frame->masked ?: frame->public.routine->index + 1;
		frame->public.routine = &ambiguous->public;
		/* Keeps the return into it off the fast path. */
		frame[1].caller_size = 0;
	}
}

void stack_unmask(struct callstack *cs, struct stack *stack, size_t first)
{
	for (size_t i = first; i < stack->frames.len; i++) {
		struct frame *frame = &stack->frames.at[i];

		if (frame->maybe_gone && i + 1 < stack->frames.len)
			continue;
		frame->maybe_gone = false;
		if (frame->masked)
			frame->public.routine = &cs->routines->all.at[frame->masked - 1]->public;
		frame->masked = 0;
	}
}

void stack_suspend(struct callstack *cs, struct lane *lane, size_t first)
{
	stack_reveal(cs, lane);
	for (size_t i = lane->stack.frames.len; i-- > first;)
		report_leave(cs, lane, &lane->stack.frames.at[i], PTMOD_CALL_SUSPENDED);
	lane->stack.parked_instructions = lane->public.instructions;
}

void stack_resume(struct callstack *cs, struct lane *lane, size_t first)
{
	for (size_t i = first; i < lane->stack.frames.len; i++) {
		struct frame *frame = &lane->stack.frames.at[i];

		/* What the lane ran on other stacks meanwhile is not this frame's. */
		frame->start_instructions +=
			lane->public.instructions - lane->stack.parked_instructions;
		frame->public.flags |= PTMOD_CALL_RESUMED;
		report_enter(cs, lane, frame);
	}
}
