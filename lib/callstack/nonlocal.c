// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * Finds the frame in which the flow goes on when it does not simply return.
 *
 * - An address that a frame awaits is better evidence than the function that holds it, and is
 *   tried first.
 * - If several frames fit and the returns that follow do not decide, the flow goes on in the
 *   innermost, and all frames down to the outermost that fits are ambiguous.
 */
#include "callstack/callstack.h"

/* How far out a search goes when nothing says that the stack is being unwound. */
#define SEARCH_FRAMES 256
/* How far beyond the first frame that fits others are looked for, and how many. */
#define RIVAL_FRAMES 4096
#define MAX_RIVALS 16
/* Up to this depth, a search that finds nothing is cheap. */
#define SHALLOW_FRAMES 32

enum awaited_by {
	AWAITED_BY_RETURN, /* of a call or of setjmp */
	AWAITED_BY_THROW,
};

static uint16_t traits_near_top(const struct lane *lane)
{
	const struct stack *stack = &lane->stack;
	uint16_t traits = 0;

	/* longjmp calls a helper, which often has no symbol. */
	for (size_t i = stack->frames.len; i-- && stack->frames.len - i <= 2;)
		traits |= stack->frames.at[i].traits;
	return traits | (lane_top(lane) && lane_top(lane)->loaded_sp ? TRAIT_UNWINDS : 0);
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

/* Spares a deep stack the searches that would find nothing. It looks at each frame only once. */
static bool may_await(struct callstack *cs, struct stack *stack, uint64_t ip, enum awaited_by by)
{
	if (stack->frames.len <= SHALLOW_FRAMES)
		return true;
	for (size_t i = stack->frames.len; i-- && stack->frames.at[i].public.id > stack->noted;) {
		const struct frame *frame = &stack->frames.at[i];
		uint64_t pad = routines_landing_pad(cs->routines, frame->public.site_mapping,
						    frame->public.site);

		if (!map_insert(&cs->awaited, frame->return_ip, AWAITED_BY_RETURN) ||
		    !map_insert(&cs->awaited, frame->setjmp_ip, AWAITED_BY_RETURN) ||
		    !map_insert(&cs->awaited, pad, AWAITED_BY_THROW))
			callstack_note_error(cs, -ENOMEM);
	}
	stack->noted = cs->nr_frames;
	return map_find(&cs->awaited, ip, by);
}

static void unwind_to(struct callstack *cs, struct lane *lane, size_t index)
{
	stack_pop_to(cs, lane, index + 1, PTMOD_CALL_UNWOUND);
	doubts_lower(lane, index);
}

/* What is looked for in the frames from @floor up. */
struct search {
	const struct place *place;
	size_t floor;
	bool by_routine;
};

static size_t find_below(const struct stack *stack, const struct search *search, size_t end)
{
	return search->by_routine ?
		       stack_find_routine(stack, search->floor, end, search->place->routine) :
		       stack_find_address(stack, search->floor, end, search->place->ip);
}

/* The frames from @first up, but for the innermost, may or may not be there still. */
static void hide_names(struct callstack *cs, struct lane *lane, size_t first)
{
	size_t top = lane->stack.frames.len - 1;

	while (first < top && lane->stack.frames.at[first].maybe_gone)
		first++;
	if (first >= top)
		return;
	stack_suspend(cs, lane, first);
	stack_mask(cs, &lane->stack, first, top);
	for (size_t i = first; i < top; i++)
		lane->stack.frames.at[i].maybe_gone = true;
	stack_resume(cs, lane, first);
}

/* Unwinds to @first, or to the frame further out that also fits and the later returns point to. */
static void choose_frame(struct callstack *cs, struct lane *lane, const struct search *search,
			 size_t first, const struct later_returns *later)
{
	struct stack *stack = &lane->stack;
	size_t best = first, outermost = first, most = 0, rival = first;
	bool refuted;

	for (int i = 0; i < MAX_RIVALS && rival != NO_FRAME; i++) {
		size_t fit = doubts_fit(later, stack, rival, &refuted);

		if (fit > most)
			best = rival;
		if (fit >= most)
			outermost = rival;
		most = max_u64(most, fit);
		rival = find_below(stack, search, rival);
	}
	/* Returns after a second jump say where that one went, and this one went no further. */
	if (later->overtaken)
		best = first;
	if (rival != NO_FRAME && (!most || most == DOUBT_RETURNS))
		outermost = search->floor;
	if (outermost != best)
		stack_mark_ambiguous(stack, outermost + 1, first + 1);
	unwind_to(cs, lane, best);
	hide_names(cs, lane, outermost);
}

static bool unwind_by(struct callstack *cs, struct lane *lane, const struct place *place,
		      bool by_routine)
{
	struct search search = { place, 0, by_routine };
	struct later_returns later;
	size_t index;
	bool rivals;

	if (!by_routine && !may_await(cs, &lane->stack, place->ip, AWAITED_BY_RETURN))
		return false;
	search.floor = search_floor(lane);
	index = find_below(&lane->stack, &search, lane->stack.frames.len);
	if (index == NO_FRAME)
		return false;
	search.floor = max_u64(search.floor, index - min_u64(index, RIVAL_FRAMES));
	rivals = find_below(&lane->stack, &search, index) != NO_FRAME;
	if (rivals) {
		doubts_look_ahead(cs, lane, &later);
		choose_frame(cs, lane, &search, index, &later);
	} else {
		unwind_to(cs, lane, index);
	}
	lane->last_unwound = lane_moment(lane);
	if (rivals)
		doubts_open(cs, lane);
	return true;
}

/* Of several frames of a recursive function, only the exception tables tell which one catches. */
static bool unwind_to_landing_pad(struct callstack *cs, struct lane *lane,
				  const struct place *place)
{
	if (!may_await(cs, &lane->stack, place->ip, AWAITED_BY_THROW))
		return false;
	for (size_t floor = search_floor(lane), i = lane->stack.frames.len; i-- > floor + 1;) {
		const struct frame *callee = &lane->stack.frames.at[i];

		if (callee->public.kind != PTMOD_FRAME_TAIL &&
		    callee->public.site_mapping == place->mapping &&
		    routines_landing_pad(cs->routines, place->mapping, callee->public.site) ==
			    place->ip) {
			unwind_to(cs, lane, i - 1);
			lane->last_unwound = lane_moment(lane);
			return true;
		}
	}
	return false;
}

bool nonlocal_unwind(struct callstack *cs, struct lane *lane, const struct place *place)
{
	return unwind_by(cs, lane, place, false) || unwind_by(cs, lane, place, true);
}

static bool lands_inside(const struct place *place)
{
	return place->routine && (!place_is_start(place) || place->routine->traits & TRAIT_COLD);
}

/* The flow goes on in a caller from before the trace began, if the stack may have one. */
static bool unwind_all(struct callstack *cs, struct lane *lane, const struct place *place)
{
	if (!lands_inside(place) || !(lane->stack.frames.at[0].public.flags & PTMOD_CALL_INFERRED))
		return false;
	stack_pop_to(cs, lane, 0, PTMOD_CALL_UNWOUND);
	lane->doubts.len = 0;
	stack_underflow(cs, lane, place, PTMOD_FRAME_CALL);
	return true;
}

/* A switch that returns to its own caller may have gone to an unseen stack that waits there too. */
static bool returns_to_own_stack(const struct callstack *cs, const struct lane *lane, uint64_t ip)
{
	const struct frame *top = lane_top(lane);

	return top->return_ip == ip &&
	       (!(top->traits & TRAIT_SWAPS) || switches_all_seen(cs, lane));
}

static bool in_kernel_of_thread(const struct lane *lane, const struct place *place)
{
	return is_kernel_address(place->ip) && lane->context.tid >= 0 &&
	       (!lane->context.guest || lane->context.guest_task);
}

/* Where threads are known, the kernel's switch has already been taken as a new lane. */
static void switch_of_threads(struct callstack *cs, struct lane *lane, const struct place *place)
{
	if (lane_top(lane)->return_ip == place->ip)
		stack_pop_to(cs, lane, stack_called(&lane->stack, lane->stack.frames.len - 1), 0);
	else if (place_is_start(place))
		switches_begin(cs, lane, place);
	else
		nonlocal_return(cs, lane, place);
}

/*
 * V8 unwinds for itself, and jumps to a helper that stands in for a call of the frame that catches.
 * Only the helper's return tells which frame that is.
 */
static void escape_to_helper(struct callstack *cs, struct lane *lane, const struct place *place)
{
	struct stack *stack = &lane->stack;
	struct place caller = { 0 };
	struct search search = { .place = &caller };
	struct later_returns later;
	size_t index = NO_FRAME;

	doubts_look_ahead(cs, lane, &later);
	if (later.len) {
		caller.ip = later.ips[0];
		memmove(later.ips, later.ips + 1, --later.len * sizeof(*later.ips));
		index = find_below(stack, &search, stack->frames.len);
	}
	if (index != NO_FRAME) {
		search.floor = index - min_u64(index, RIVAL_FRAMES);
		choose_frame(cs, lane, &search, index, &later);
	} else {
		unwind_to(cs, lane, stack->frames.len - 2);
		stack_mark_ambiguous(stack, 0, stack->frames.len);
	}
	lane->branch.ip = 0; /* it has no call site */
	if (stack_enter(cs, lane, place, PTMOD_FRAME_CALL, index == NO_FRAME ? 0 : caller.ip) &&
	    index == NO_FRAME)
		hide_names(cs, lane, 0);
	lane->last_unwound = lane_moment(lane);
	doubts_open(cs, lane);
}

static bool escapes(const struct lane *lane)
{
	const struct stack_use *use = frame_routine(lane_top(lane))->use;

	return use && use->escapes && lane->stack.frames.len > 1;
}

void nonlocal_switch(struct callstack *cs, struct lane *lane, const struct place *place)
{
	struct frame *top = lane_top(lane);

	if (in_kernel_of_thread(lane, place)) {
		switch_of_threads(cs, lane, place);
		return;
	}
	if (((traits_near_top(lane) & TRAIT_THROWS) && unwind_to_landing_pad(cs, lane, place)) ||
	    switches_by_mark(cs, lane, place) || switches_by_returns(cs, lane, place))
		return;
	if (returns_to_own_stack(cs, lane, place->ip)) {
		stack_pop_to(cs, lane, stack_called(&lane->stack, lane->stack.frames.len - 1), 0);
		return;
	}
	if (place->routine == frame_routine(top) && lands_inside(place) &&
	    (!(top->traits & TRAIT_SWAPS) || switches_all_seen(cs, lane)))
		return;
	if (!(top->traits & TRAIT_SWAPS) && unwind_by(cs, lane, place, false))
		return;
	if (switches_by_held_address(cs, lane, place->ip))
		return;
	if (!(top->traits & TRAIT_SWAPS) &&
	    (unwind_to_landing_pad(cs, lane, place) ||
	     (lands_inside(place) && unwind_by(cs, lane, place, true)) ||
	     (!switches_can_resume(lane) && unwind_all(cs, lane, place))))
		return;
	if (escapes(lane))
		escape_to_helper(cs, lane, place);
	else
		switches_begin(cs, lane, place);
}

/*
 * A JIT gives one name to code with many entries, such as HotSpot's whole interpreter, so a frame
 * of that name further out is no evidence. Its exceptions leave one call at a time.
 */
static bool may_resume_routine(const struct lane *lane, const struct place *place)
{
	size_t called = stack_called(&lane->stack, lane->stack.frames.len - 1);

	return !place->routine || place->routine->public.object->kind != PTMOD_OBJECT_JIT ||
	       traits_near_top(lane) & TRAIT_UNWINDS ||
	       (called && frame_routine(&lane->stack.frames.at[called - 1]) == place->routine);
}

/* No frame holds the return address of the outermost, if the trace or a gap began inside that. */
static bool pop_to_unseen_caller(struct callstack *cs, struct lane *lane, const struct place *place)
{
	const struct frame *outermost = lane->stack.frames.at;

	if (!lane->branch.after_pop || !lands_inside(place) || outermost->return_ip ||
	    !(outermost->public.flags & PTMOD_CALL_INFERRED) ||
	    stack_called(&lane->stack, lane->stack.frames.len - 1))
		return false;
	stack_pop_to(cs, lane, 0, 0);
	lane->doubts.len = 0;
	stack_underflow(cs, lane, place, PTMOD_FRAME_CALL);
	return true;
}

/* An indirect jump into the middle of a function may be a longjmp or a throw. */
bool nonlocal_jump(struct callstack *cs, struct lane *lane, const struct place *place)
{
	uint16_t traits = traits_near_top(lane);
	bool lands = lands_inside(place);

	/* Without symbols, most indirect jumps are those of a switch statement. */
	if (!lands && !(traits & TRAIT_UNWINDS) &&
	    (place->routine || place->mapping == lane->mapping))
		return false;
	if (((traits & TRAIT_THROWS) || (lands && !(traits & TRAIT_UNWINDS))) &&
	    unwind_to_landing_pad(cs, lane, place))
		return true;
	if (!lands && place->routine)
		return false;
	/* pop and jmp, as a return */
	if (lane_top(lane)->return_ip == place->ip && !(traits & TRAIT_UNWINDS)) {
		stack_pop_to(cs, lane, stack_called(&lane->stack, lane->stack.frames.len - 1), 0);
		return true;
	}
	return unwind_by(cs, lane, place, false) || switches_by_returns(cs, lane, place) ||
	       (may_resume_routine(lane, place) && unwind_by(cs, lane, place, true)) ||
	       switches_by_held_address(cs, lane, place->ip) ||
	       ((traits & TRAIT_UNWINDS) && unwind_all(cs, lane, place)) ||
	       pop_to_unseen_caller(cs, lane, place);
}

/* What looked like a tail call was a call, if it returns into the function that jumped. */
static bool return_to_jumper(struct callstack *cs, struct lane *lane, const struct place *place)
{
	struct stack *stack = &lane->stack;
	size_t top = stack->frames.len - 1;
	size_t index = stack_find_routine(stack, stack_called(stack, top), top, place->routine);

	if (index == NO_FRAME || place_is_start(place))
		return false;
	stack_pop_to(cs, lane, index + 1, 0);
	return true;
}

/* A return that does not go to the address that the innermost call pushed. */
void nonlocal_return(struct callstack *cs, struct lane *lane, const struct place *place)
{
	struct stack *stack = &lane->stack;
	size_t called = stack_called(stack, stack->frames.len - 1);
	bool expected = lane_top(lane)->return_ip;

	/* LLVM's unwinder, for one, returns to the landing pad. */
	if ((traits_near_top(lane) & TRAIT_THROWS) && unwind_to_landing_pad(cs, lane, place))
		return;
	if (switches_by_mark(cs, lane, place) || switches_by_returns(cs, lane, place) ||
	    return_to_jumper(cs, lane, place) || (expected && unwind_by(cs, lane, place, false)) ||
	    switches_by_held_address(cs, lane, place->ip))
		return;
	if (expected && called && place_is_start(place) && in_kernel_of_thread(lane, place)) {
		/* A return probe's trampoline, which goes on to the real address. */
		uint64_t return_ip = lane_top(lane)->return_ip;

		stack_pop_to(cs, lane, called, 0);
		stack_enter(cs, lane, place, PTMOD_FRAME_CALL, return_ip);
		return;
	}
	if (expected && place_is_start(place)) {
		switches_begin(cs, lane, place);
		return;
	}
	stack_pop_to(cs, lane, called, 0);
	if (!called || !nonlocal_unwind(cs, lane, place))
		stack_underflow(cs, lane, place, PTMOD_FRAME_CALL);
}

/* Only the pass that runs ahead gets here: it chose wrongly, and goes on as best it can. */
void nonlocal_refute(struct callstack *cs, struct lane *lane, const struct place *place)
{
	struct stack *stack = &lane->stack;
	size_t index = stack_find_address(stack, 0, stack->frames.len, place->ip);

	if (index != NO_FRAME) {
		unwind_to(cs, lane, index);
		return;
	}
	if (lane_top(lane)->return_ip)
		stack->began = lane_moment(lane);
	stack_pop_to(cs, lane, 0, 0);
	doubts_lower(lane, 0);
	stack_underflow(cs, lane, place, PTMOD_FRAME_CALL);
}
