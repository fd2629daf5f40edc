// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * Finds the frame in which the flow goes on when it does not simply return.
 *
 * - An address that a frame awaits is better evidence than a routine's name, and is tried first.
 * - Only lanes of the process or guest that parked a stack can resume it.
 * - cs->parked_returns counts the return and setjmp addresses in the innermost GUESS_FRAMES frames
 *   of each parked stack. A parked stack does not change, so unparking subtracts just what parking
 *   added.
 * - Where several parked stacks fit, the choice is a guess. A later return that fits another stack
 *   retracts it, and a pass that runs ahead notes the right one for the next.
 */
#include "callstack/callstack.h"

/* The oldest of more stacks than this is forgotten; it begins anew if it runs again. */
#define MAX_PARKED 4096
/* How far out a search goes when nothing says that the stack is being unwound. */
#define SEARCH_FRAMES 256
#define NOT_FOUND SIZE_MAX

static uint16_t traits_near_top(const struct lane *lane)
{
	const struct stack *stack = &lane->stack;
	uint16_t traits = 0;

	/* longjmp calls a helper, which often has no symbol. */
	for (size_t i = stack->frames.len; i-- && stack->frames.len - i <= 2;)
		traits |= stack->frames.at[i].traits;
	return traits;
}

/* Searches run from the innermost frame down to this one. Only longjmp leaves a handler. */
static size_t search_floor(const struct lane *lane)
{
	const struct stack *stack = &lane->stack;
	size_t floor = 0;

	if (traits_near_top(lane) & TRAIT_UNWINDS)
		return 0;
	if (stack->frames.len > SEARCH_FRAMES)
		floor = stack->frames.len - SEARCH_FRAMES;
	for (size_t i = stack->frames.len; i-- > floor;) {
		if (frame_is_handler(&stack->frames.at[i]) &&
		    stack->frames.at[i].public.kind != PTMOD_FRAME_SIGNAL)
			return i;
	}
	return floor;
}

/* The frame to which a call or setjmp returns at @ip. */
static size_t find_by_address(const struct stack *stack, size_t floor, uint64_t ip)
{
	for (size_t i = stack->frames.len; i-- > floor;) {
		const struct frame *frame = &stack->frames.at[i];

		if (frame->setjmp_ip == ip)
			return i;
		if (frame->return_ip == ip && stack_called(stack, i))
			return stack_called(stack, i) - 1;
	}
	return NOT_FOUND;
}

/* A compiler moves unlikely code, landing pads among it, to a symbol NAME.cold. */
static bool holds(const struct frame *frame, const struct routine *routine)
{
	const struct ptmod_function *function = frame->public.routine->function;
	size_t length;

	if (frame_routine(frame) == routine)
		return true;
	if (!function || !(routine->traits & TRAIT_COLD))
		return false;
	length = strlen(function->symbol);
	return !strncmp(routine->public.function->symbol, function->symbol, length) &&
	       !strncmp(routine->public.function->symbol + length, ".cold", 5);
}

static size_t find_by_routine(const struct stack *stack, size_t floor,
			      const struct routine *routine)
{
	for (size_t i = stack->frames.len; routine && i-- > floor;) {
		if (holds(&stack->frames.at[i], routine))
			return i;
	}
	return NOT_FOUND;
}

/* Of several frames of a recursive function, only the exception tables tell which one catches. */
static size_t find_by_landing_pad(struct callstack *cs, const struct stack *stack,
				  const struct place *place)
{
	for (size_t i = stack->frames.len; i-- > 1;) {
		const struct frame *callee = &stack->frames.at[i];

		if (callee->public.kind != PTMOD_FRAME_TAIL &&
		    callee->public.site_mapping == place->mapping &&
		    routines_landing_pad(cs->routines, place->mapping, callee->public.site) ==
			    place->ip)
			return i - 1;
	}
	return NOT_FOUND;
}

static bool unwind_to(struct callstack *cs, struct lane *lane, size_t index)
{
	if (index == NOT_FOUND)
		return false;
	stack_pop_to(cs, lane, index + 1, PTMOD_CALL_UNWOUND);
	return true;
}

bool nonlocal_unwind(struct callstack *cs, struct lane *lane, const struct place *place)
{
	size_t floor = search_floor(lane);

	return unwind_to(cs, lane, find_by_address(&lane->stack, floor, place->ip)) ||
	       unwind_to(cs, lane, find_by_routine(&lane->stack, floor, place->routine));
}

/* Guests are numbered below -1, so that none is taken for a process or for an unknown one. */
static int64_t owner_of(const struct lane *lane)
{
	const struct ptmod_context *context = &lane->context;

	if (!context->guest)
		return context->pid;
	return context->vm >= 0 ? INT64_MIN + context->vm : -(int64_t)(context->vmcs >> 12) - 2;
}

static void count_return(struct callstack *cs, uint64_t ip, int change)
{
	uint64_t *count = map_insert(&cs->parked_returns, ip, 0);

	if (count)
		*count += change;
	else
		callstack_note_error(cs, -ENOMEM);
}

static void count_returns(struct callstack *cs, const struct stack *stack, int change)
{
	for (size_t i = stack->frames.len; i-- && stack->frames.len - i <= GUESS_FRAMES;) {
		count_return(cs, stack->frames.at[i].return_ip, change);
		if (stack->frames.at[i].setjmp_ip)
			count_return(cs, stack->frames.at[i].setjmp_ip, change);
	}
}

/* Spares a search through thousands of stacks. */
static bool is_awaited(const struct callstack *cs, uint64_t ip)
{
	const uint64_t *count = map_find(&cs->parked_returns, ip, 0);

	return count && *count;
}

/* Takes the lane's stack away. With @oldest, it is the first to be chosen again. */
static void park(struct callstack *cs, struct lane *lane, bool oldest)
{
	struct stack *parked;

	lane->stack.owner = owner_of(lane);
	if (cs->parked.len == MAX_PARKED) {
		count_returns(cs, cs->parked.at, -1);
		vec_free(&cs->parked.at[0].frames);
		vec_remove(&cs->parked, 0);
	}
	if (!lane->stack.frames.len || vec_reserve(&cs->parked, 1)) {
		vec_free(&lane->stack.frames);
		return;
	}
	parked = cs->parked.at + (oldest ? 0 : cs->parked.len);
	memmove(parked + 1, parked, oldest ? cs->parked.len * sizeof(*parked) : 0);
	*parked = lane->stack;
	count_returns(cs, parked, 1);
	cs->parked.len++;
	lane->stack = (struct stack){ 0 };
}

static struct stack unpark(struct callstack *cs, struct stack *parked)
{
	struct stack stack = *parked;
	size_t index = parked - cs->parked.at;

	count_returns(cs, parked, -1);
	vec_remove(&cs->parked, index);
	return stack;
}

/* setcontext() never comes back, so its stack is unwound, which leaves nothing to park. */
static void leave_stack(struct callstack *cs, struct lane *lane)
{
	if (lane_top(lane) && (lane_top(lane)->traits & TRAIT_ABANDONS))
		stack_pop_to(cs, lane, 0, PTMOD_CALL_UNWOUND);
	stack_suspend(cs, lane);
	lane->stack.parked = cs->moment;
	park(cs, lane, false);
	if (lane->guess)
		lane->guess->moment = 0;
}

/* Without memory, the guess merely cannot be retracted. */
static void note_guess(struct callstack *cs, struct lane *lane)
{
	const struct stack *stack = &lane->stack;
	struct guess *guess = lane->guess ?: malloc(sizeof(*guess));

	lane->guess = guess;
	if (!guess)
		return;
	guess->moment = cs->moment;
	guess->parked = stack->parked;
	guess->depth = stack->frames.len;
	guess->nr_frames = min_u64(guess->depth, GUESS_FRAMES);
	memcpy(guess->frames, stack->frames.at + guess->depth - guess->nr_frames,
	       guess->nr_frames * sizeof(struct frame));
}

/* Parks the lane's stack as it was before a wrong guess, if it has only returned since. */
static bool retract_guess(struct callstack *cs, struct lane *lane, const struct stack *right)
{
	struct guess *guess = lane->guess;
	struct stack *stack = &lane->stack;
	uint64_t *slot;

	if (!guess || !guess->moment || guess->parked != stack->parked ||
	    guess->depth - stack->frames.len >= guess->nr_frames)
		return false;
	slot = cs->learnt ? map_insert(&cs->learnt->switches, guess->moment, 0) : NULL;
	if (slot)
		*slot = right->parked;
	stack_suspend(cs, lane);
	stack->frames.len = guess->depth;
	memcpy(stack->frames.at + guess->depth - guess->nr_frames, guess->frames,
	       guess->nr_frames * sizeof(struct frame));
	guess->moment = 0;
	park(cs, lane, true);
	return true;
}

/* Goes on in frame @index of a parked stack. @switched is false if that comes as a surprise. */
static void switch_to(struct callstack *cs, struct lane *lane, struct stack *parked, size_t index,
		      bool switched)
{
	struct stack stack = unpark(cs, parked);

	if (switched || !retract_guess(cs, lane, &stack))
		leave_stack(cs, lane);
	lane->stack = stack;
	lane->stack.cr3 = lane->context.cr3;
	stack_resume(cs, lane);
	if (switched)
		note_guess(cs, lane);
	stack_pop_to(cs, lane, index + 1, 0);
}

/* The frame of a parked stack that one of its innermost @frames returns to at @ip. */
static size_t find_in_parked(const struct lane *lane, const struct stack *parked, size_t frames,
			     uint64_t ip)
{
	if (parked->owner != owner_of(lane))
		return NOT_FOUND;
	return find_by_address(parked, parked->frames.len - min_u64(parked->frames.len, frames),
			       ip);
}

static bool switch_by_address(struct callstack *cs, struct lane *lane, uint64_t ip)
{
	if (!is_awaited(cs, ip))
		return false;
	vec_for_each(parked, &cs->parked) {
		size_t index = find_in_parked(lane, parked, GUESS_FRAMES, ip);

		if (index != NOT_FOUND) {
			switch_to(cs, lane, parked, index, false);
			return true;
		}
	}
	return false;
}

/*
 * Stacks that were all parked by the same yield() look alike until they return from it. Take the
 * one that a pass ahead found, or else the oldest in this address space, as a scheduler would.
 */
static struct stack *choose_parked(struct callstack *cs, struct lane *lane, uint64_t ip)
{
	const uint64_t *hint = NULL;
	struct stack *best = NULL;
	bool asked = false;

	if (!is_awaited(cs, ip))
		return NULL;
	vec_for_each(parked, &cs->parked) {
		if (find_in_parked(lane, parked, 1, ip) == NOT_FOUND)
			continue;
		if (best && !asked) {
			const struct inferred_callers *inferred = stack_inferred_callers(cs);

			hint = inferred ? map_find(&inferred->switches, cs->moment, 0) : NULL;
			asked = true;
		}
		if (!best || (best->cr3 != lane->context.cr3 && parked->cr3 == lane->context.cr3))
			best = parked;
		if (hint && *hint == parked->parked)
			return parked;
		if (asked && !hint && best->cr3 == lane->context.cr3)
			break;
	}
	return best;
}

static void switch_to_new(struct callstack *cs, struct lane *lane, const struct place *place)
{
	leave_stack(cs, lane);
	/* Even its first function may have been given a caller, by makecontext() or fork(). */
	stack_begin(cs, lane, place, true);
}

/* The innermost frame is a routine that switches stacks, and has just left for @place. */
void nonlocal_switch(struct callstack *cs, struct lane *lane, const struct place *place)
{
	/* Where threads are known, the kernel's switch has already been taken as a new lane. */
	bool by_thread = place->ip >> 63 && lane->context.tid >= 0 && !lane->context.guest;
	struct stack *parked = by_thread ? NULL : choose_parked(cs, lane, place->ip);
	size_t index;

	if (parked) {
		switch_to(cs, lane, parked, find_in_parked(lane, parked, 1, place->ip), true);
		return;
	}
	index = find_by_address(&lane->stack, search_floor(lane), place->ip);
	if (index != NOT_FOUND) {
		stack_pop_to(cs, lane, index + 1,
			     lane_top(lane)->return_ip == place->ip ? 0 : PTMOD_CALL_UNWOUND);
	} else if (by_thread && !place_is_start(place)) {
		nonlocal_return(cs, lane, place);
	} else if (!switch_by_address(cs, lane, place->ip)) {
		switch_to_new(cs, lane, place);
	}
}

/* An indirect jump into the middle of a function may be a longjmp or a throw. */
bool nonlocal_jump(struct callstack *cs, struct lane *lane, const struct place *place)
{
	uint16_t traits = traits_near_top(lane);
	bool lands =
		place->routine && (!place_is_start(place) || place->routine->traits & TRAIT_COLD);

	/* Without symbols, most indirect jumps are those of a switch statement. */
	if (!lands && !(traits & TRAIT_UNWINDS) &&
	    (place->routine || place->mapping == lane->mapping))
		return false;
	if (((traits & TRAIT_THROWS) || (lands && !(traits & TRAIT_UNWINDS))) &&
	    unwind_to(cs, lane, find_by_landing_pad(cs, &lane->stack, place)))
		return true;
	if (!lands && place->routine)
		return false;
	if (nonlocal_unwind(cs, lane, place) || switch_by_address(cs, lane, place->ip))
		return true;
	if (!lands || !(traits & TRAIT_UNWINDS) ||
	    !(lane->stack.frames.at[0].public.flags & PTMOD_CALL_INFERRED))
		return false;
	stack_pop_to(cs, lane, 0, PTMOD_CALL_UNWOUND);
	stack_underflow(cs, lane, place, PTMOD_FRAME_CALL);
	return true;
}

/* A return that does not go to the address that the innermost call pushed. */
void nonlocal_return(struct callstack *cs, struct lane *lane, const struct place *place)
{
	struct stack *stack = &lane->stack;
	size_t called = stack_called(stack, stack->frames.len - 1);
	bool expected = lane_top(lane)->return_ip;

	/* LLVM's unwinder, for one, returns to the landing pad. */
	if ((traits_near_top(lane) & TRAIT_THROWS) &&
	    unwind_to(cs, lane, find_by_landing_pad(cs, stack, place)))
		return;
	if (switch_by_address(cs, lane, place->ip))
		return;
	if (expected && unwind_to(cs, lane, find_by_address(stack, search_floor(lane), place->ip)))
		return;
	if (expected && place_is_start(place)) {
		switch_to_new(cs, lane, place);
		return;
	}
	stack_pop_to(cs, lane, called, 0);
	if (!called || !nonlocal_unwind(cs, lane, place))
		stack_underflow(cs, lane, place, PTMOD_FRAME_CALL);
}
