// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * Parks the stack that a lane leaves, and finds the one that it goes on with.
 *
 * - The evidence is, in this order: the driver's mark, the address at which a stack goes on, and
 *   the returns that follow. If several stacks still fit, one stands in for all, and its frames are
 *   ambiguous. Those that not all have are shown under no name.
 * - Any of those stacks may have been the one that ran, so all are in doubt from then on. So is a
 *   stack that was parked before a gap, or that a thread which is left out may have run.
 * - Only lanes of the process or guest that parked a stack can resume it.
 */
#include "callstack/parking.h"
#include "recording/trace.h"

/* Beyond this, the oldest stack is forgotten; it begins anew if it runs again. */
#define MAX_PARKED_FRAMES (1 << 21)
/* A stack that is left by longjmp goes on at a setjmp, if there is one so near. */
#define SETJMP_FRAMES 8
/* How far a switch may push or pop between its entry and its load of the stack pointer. */
#define MAX_PUSHED 256
#define ANY_OWNER (-1)

enum owner_fact {
	OWNER_BEGAN, /* the trace has its start */
	OWNER_HAS_UNSEEN, /* it went on with a stack that the trace had not shown */
	OWNER_LAST_GAP, /* the moment, plus one */
};

/* Guests are numbered below -1, so that none is taken for a process or for an unknown one. */
static int64_t owner_of(const struct lane *lane)
{
	const struct ptmod_context *context = &lane->context;

	if (!context->guest)
		return context->pid;
	if (context->guest_task || context->guest_space)
		return INT64_MIN + (int64_t)(key_add(key_add(context->vm, context->guest_pid),
						     context->guest_space) >>
					     2);
	return context->vm >= 0 ? INT64_MIN + context->vm : -(int64_t)(context->vmcs >> 12) - 2;
}

static void set_fact(struct callstack *cs, int64_t owner, enum owner_fact fact)
{
	uint64_t *slot = map_insert(&cs->parking.owners, owner, fact);

	if (slot)
		*slot = cs->moment + 1;
	else
		callstack_note_error(cs, -ENOMEM);
}

static uint64_t fact_of(const struct callstack *cs, int64_t owner, enum owner_fact fact)
{
	const uint64_t *slot = map_find(&cs->parking.owners, owner, fact);

	return slot ? *slot : 0;
}

static uint64_t last_gap(const struct callstack *cs, int64_t owner)
{
	return max_u64(fact_of(cs, owner, OWNER_LAST_GAP), fact_of(cs, ANY_OWNER, OWNER_LAST_GAP));
}

void switches_note_start(struct callstack *cs, const struct lane *lane)
{
	set_fact(cs, owner_of(lane), OWNER_BEGAN);
}

void switches_note_gap(struct callstack *cs, const struct lane *lane)
{
	set_fact(cs, owner_of(lane), OWNER_LAST_GAP);
}

bool switches_all_seen(const struct callstack *cs, const struct lane *lane)
{
	return fact_of(cs, owner_of(lane), OWNER_BEGAN) && !last_gap(cs, owner_of(lane));
}

/* Whether stacks that the trace has not shown may wait beside those that it has. */
static bool has_unseen(const struct callstack *cs, const struct lane *lane)
{
	return fact_of(cs, owner_of(lane), OWNER_HAS_UNSEEN) && !switches_all_seen(cs, lane);
}

static struct group *find(const struct callstack *cs, const struct lane *lane, uint64_t key)
{
	return parking_find(&cs->parking, owner_of(lane), key);
}

/* Some switches go on at a label of their own, and are known by their start. */
static uint64_t address_of(const struct place *place)
{
	return place->routine && place->routine->traits & TRAIT_RESUMES_INSIDE ? place->first :
										 place->ip;
}

/* Sets where the stack will go on. Returns false if nothing was saved by which it could. */
static bool find_resumption(struct stack *stack)
{
	size_t index = stack->frames.len - 1;
	const struct frame *top = &stack->frames.at[index];

	stack->resumes_in = index;
	if (top->loaded_sp && !(top->traits & TRAIT_SAVES_SP)) {
		for (; index + SETJMP_FRAMES > stack->frames.len && index; index--) {
			if (stack->frames.at[index].setjmp_ip)
				break;
		}
		stack->resumes_in = index;
		stack->awaits = stack->frames.at[index].setjmp_ip;
		return stack->awaits;
	}
	stack->awaits = top->traits & TRAIT_RESUMES_INSIDE ?
				top->entry_ip :
				stack_next_return(stack, &stack->resumes_in);
	return true;
}

bool switches_can_resume(struct lane *lane)
{
	return find_resumption(&lane->stack);
}

static void forget(struct callstack *cs, struct parked *parked)
{
	struct stack stack = parking_take(&cs->parking, parked);

	vec_free(&stack.frames);
}

static void leave_stack(struct callstack *cs, struct lane *lane)
{
	struct stack *stack = &lane->stack;

	lane->doubts.len = 0;
	if (!stack->frames.len || !find_resumption(stack)) {
		stack_pop_to(cs, lane, 0, PTMOD_CALL_UNWOUND);
		*stack = (struct stack){ .frames = stack->frames };
		return;
	}
	stack_suspend(cs, lane, 0);
	stack_unmask(cs, stack, 0);
	stack->parked = cs->moment;
	stack->owner = owner_of(lane);
	if (parking_add(&cs->parking, stack)) {
		callstack_note_error(cs, -ENOMEM);
		stack->frames.len = 0;
	}
}

/* Not while a stack is being chosen, which could be the one to go. */
static void forget_oldest(struct callstack *cs)
{
	while (cs->parking.nr_frames > MAX_PARKED_FRAMES &&
	       cs->parking.oldest != cs->parking.newest) {
		set_fact(cs, cs->parking.oldest->stack.owner, OWNER_LAST_GAP);
		forget(cs, cs->parking.oldest);
	}
}

/* Goes on in frame @index of a parked stack. The frames below @first_known get no names. */
static void switch_to(struct callstack *cs, struct lane *lane, struct parked *parked, size_t index,
		      size_t first_known)
{
	struct stack stack = parking_take(&cs->parking, parked);
	struct frame *top = &stack.frames.at[stack.frames.len - 1];
	bool returns = stack_called(&stack, stack.frames.len - 1) == index + 1;

	leave_stack(cs, lane);
	vec_free(&lane->stack.frames);
	if (stack.in_doubt || cs->misses_threads || last_gap(cs, stack.owner) > stack.parked)
		stack_mark_ambiguous(&stack, 0, stack.frames.len);
	stack_mask(cs, &stack, 0, first_known);
	stack.in_doubt = false;
	stack.pointer = 0;
	top->loaded_sp = false;
	lane->stack = stack;
	lane->started = true;
	stack_resume(cs, lane, 0);
	stack_pop_to(cs, lane, index + 1, returns ? 0 : PTMOD_CALL_UNWOUND);
	forget_oldest(cs);
}

/* Resumes a stack of @group, which is in doubt if it could as well have been another. */
static void switch_to_any(struct callstack *cs, struct lane *lane, struct group *group,
			  size_t index)
{
	const struct member *member = group->oldest;
	struct parked *parked = member->parked;
	const struct member *end = parked->members + parked->nr_members;
	size_t first_known = 0;

	if (group->count > 1) {
		/* A longer key that they all have adds a frame that they all have. */
		while (member + 1 < end && member[1].frame < member->frame &&
		       cs->parking.groups.at[member[1].group].count == group->count)
			member++;
		if (member + 1 < end && member[1].frame < member->frame)
			first_known = member->frame;
		group->doubted = cs->moment;
	}
	parked->stack.in_doubt |= group->count > 1 || has_unseen(cs, lane);
	switch_to(cs, lane, parked, index, first_known);
}

void switches_begin(struct callstack *cs, struct lane *lane, const struct place *place)
{
	leave_stack(cs, lane);
	if (!place_is_start(place))
		set_fact(cs, owner_of(lane), OWNER_HAS_UNSEEN);
	/* Even its first function may have been given a caller, by makecontext() or fork(). */
	stack_begin(cs, lane, place, true);
	forget_oldest(cs);
}

void switches_hand_over(struct callstack *cs, struct lane *lane, const struct place *place)
{
	leave_stack(cs, lane);
	stack_begin(cs, lane, place, false);
	forget_oldest(cs);
}

bool switches_by_returns(struct callstack *cs, struct lane *lane, const struct place *place)
{
	uint64_t key = key_add(KEY_RETURNS, address_of(place));
	struct group *group = find(cs, lane, key), *fewer;
	struct later_returns later;
	const struct stack *stack;
	bool refuted;

	if (!group)
		return false;
	if (group->count == 1 && !has_unseen(cs, lane)) {
		switch_to_any(cs, lane, group, group->oldest->frame);
		return true;
	}
	doubts_look_ahead(cs, lane, &later);
	for (size_t i = 0; i < later.len; i++, group = fewer) {
		key = key_add(key, later.ips[i]);
		fewer = find(cs, lane, key);
		if (!fewer)
			break;
	}
	stack = &group->oldest->parked->stack;
	doubts_fit(&later, stack, stack->resumes_in, &refuted);
	if (refuted && has_unseen(cs, lane))
		switches_begin(cs, lane, place);
	else
		switch_to_any(cs, lane, group, stack->resumes_in);
	doubts_open(cs, lane);
	return true;
}

bool switches_by_held_address(struct callstack *cs, struct lane *lane, uint64_t ip)
{
	struct group *group = find(cs, lane, key_add(KEY_HELD, ip));

	if (!group)
		return false;
	/* Its members have no longer keys to tell which outer frames they share. */
	if (group->count > 1)
		group->doubted = cs->moment;
	group->oldest->parked->stack.in_doubt |= group->count > 1 || has_unseen(cs, lane);
	switch_to(cs, lane, group->oldest->parked, group->oldest->frame,
		  group->count > 1 ? group->oldest->frame : 0);
	return true;
}

/* After a panic, a goroutine goes on in the function that recovered. */
static size_t goroutine_frame(const struct stack *stack, const struct place *place, bool *certain)
{
	size_t index = stack_find_address(stack, 0, stack->frames.len, place->ip);

	*certain = true;
	if (index != NO_FRAME || place_is_start(place))
		return index;
	index = stack_find_routine(stack, 0, stack->frames.len, place->routine);
	*certain = index == NO_FRAME ||
		   stack_find_routine(stack, 0, index, place->routine) == NO_FRAME;
	return index;
}

/* The runtime reuses the name of a goroutine that has ended. */
static void switch_to_goroutine(struct callstack *cs, struct lane *lane, const struct place *place,
				uint64_t goroutine)
{
	struct group *group = find(cs, lane, key_add(KEY_GOROUTINE, goroutine));
	struct parked *parked = group ? group->newest->parked : NULL;
	bool certain;
	size_t index = parked ? goroutine_frame(&parked->stack, place, &certain) : NO_FRAME;

	if (index != NO_FRAME) {
		parked->stack.in_doubt |= !certain;
		switch_to(cs, lane, parked, index, 0);
		return;
	}
	if (parked)
		forget(cs, parked);
	switches_begin(cs, lane, place);
	lane->stack.goroutine = goroutine;
}

/* The goroutine of the last switch that the thread has made outside the address filters, or 0. */
static uint64_t goroutine_outside(const struct callstack *cs, struct lane *lane)
{
	const struct ptmod_trace *trace = cs->routines->trace;
	uint64_t goroutine = 0;

	for (;;) {
		struct sideband_mark mark =
			trace_next_mark(trace, lane->context.tid, lane->mark.tsc + 1);

		if (mark.kind == MARK_NONE || mark.tsc >= cs->tsc || !mark.tsc)
			return goroutine;
		goroutine = mark.kind == MARK_GOROUTINE ? mark.value : goroutine;
		lane->mark = (struct sideband_mark){ .tsc = mark.tsc };
	}
}

static bool has_filters(const struct ptmod_trace *trace)
{
	return trace->setups.len && trace->setups.at[trace->setups.len - 1].nr_filters;
}

/* Its next instruction is a new start, whatever it was waiting for. */
static void leave_outside(struct callstack *cs, struct lane *lane)
{
	leave_stack(cs, lane);
	lane->branch = (struct branch){ .kind = BRANCH_OUTSIDE };
	lane->interruption.active = false;
	lane->size = 0;
}

/* The thread that a goroutine left is not seen to let go of it, so that happens here too. */
void switches_outside(struct callstack *cs, struct lane *lane)
{
	uint64_t goroutine;
	struct group *group;

	if (lane->context.guest || !has_filters(cs->routines->trace))
		return;
	goroutine = goroutine_outside(cs, lane);
	if (!goroutine || goroutine == lane->stack.goroutine)
		return;
	vec_for_each(other, &cs->lanes) {
		if (*other == lane ||
		    ((*other)->stack.goroutine == goroutine && owner_of(*other) == owner_of(lane)))
			leave_outside(cs, *other);
	}
	group = find(cs, lane, key_add(KEY_GOROUTINE, goroutine));
	if (group)
		switch_to(cs, lane, group->newest->parked,
			  group->newest->parked->stack.frames.len - 1, 0);
	lane->stack.goroutine = goroutine;
}

static struct group *find_by_pointer(const struct callstack *cs, const struct lane *lane,
				     uint64_t pointer, uint64_t ip)
{
	struct group *group = NULL;

	for (int64_t far = 0; !group && far <= MAX_PUSHED; far = far > 0 ? -far : 4 - far)
		group = find(cs, lane, key_add(key_add(KEY_POINTER, pointer + far), ip));
	return group;
}

/* A function that calls the switch has its mark where it returns, which is yet to come. */
bool switches_by_mark(struct callstack *cs, struct lane *lane, const struct place *place)
{
	struct sideband_mark mark = lane->mark;
	struct group *group;

	lane->mark.kind = MARK_NONE;
	if (mark.kind == MARK_GOROUTINE) {
		switch_to_goroutine(cs, lane, place, mark.value);
		return true;
	}
	if (mark.kind != MARK_STACK_IN && lane->stack.pointer && !place_is_start(place))
		mark = lane_next_mark(cs, lane);
	if (mark.kind != MARK_STACK_IN)
		return false;
	group = find_by_pointer(cs, lane, mark.value, address_of(place));
	if (group) {
		/* Runtimes that copy stacks run them all at one address. */
		if (group->count > 1)
			group->doubted = cs->moment;
		switch_to(cs, lane, group->newest->parked, group->newest->frame, 0);
		return true;
	}
	group = find(cs, lane, key_add(KEY_RETURNS, address_of(place)));
	if (!group || !group->oldest->parked->stack.pointer)
		return false;
	/* Others wait here, but all at other stack pointers. */
	switches_begin(cs, lane, place);
	return true;
}
