// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * Sorts steps onto lanes, accounts for each lane's time, and runs through its blocks.
 *
 * - lane->first and lane->size are code of the innermost frame, in lane->mapping. A direct jump
 *   that stays inside is only counted. A size of 0 forces a look-up of the next block.
 * - fast_call() and fast_return() are short cuts for branch_arrive(). Where they return false,
 *   they have not changed the lane.
 * - Ticks go to the state that the lane leaves, so each is counted once at most.
 */
#include "callstack/callstack.h"
#include "callstack/idioms.h"
#include "callstack/kernel_time.h"
#include "callstack/outline.h"
#include "callstack/parking.h"
#include "recording/turns.h"

#define CR3_PAIR_MASK 0x1fffull

/* Time off the CPU that ends in a gap is not counted: the lane may have run in it. */
static void set_state(struct callstack *cs, struct lane *lane, enum lane_state state)
{
	uint64_t ticks;

	if (lane->state == LANE_UNTRACED && (state == LANE_RUNNING || state == LANE_OFF_CPU))
		kernel_time_find_absence(cs, lane);
	if (lane->state == state)
		return;
	ticks = cs->tsc - lane->state_tsc;
	if (lane->state == LANE_RUNNING)
		lane->last_tsc = cs->tsc;
	if (lane->state == LANE_UNTRACED)
		lane->public.untraced_ticks += ticks;
	if (lane->state == LANE_IN_RECORDER)
		lane->public.recorder_ticks += ticks;
	if (lane->state == LANE_OTHER_SIDE)
		lane->public.other_side_ticks += ticks;
	if (lane->state == LANE_OFF_CPU && state != LANE_LOST)
		kernel_time_end_absence(cs, lane, 0);
	lane->state = state;
	lane->state_tsc = cs->tsc;
}

/* Threads move between streams; what has no name of its own is known by its stream. */
static void lane_key(const struct ptmod_context *context, uint64_t key[2])
{
	if (context->guest_task && context->guest_tid) {
		key[0] = 2ull << 32 | (uint32_t)context->vm;
		key[1] = (uint64_t)context->guest_pid << 32 | (uint32_t)context->guest_tid;
	} else if (context->guest_task) {
		key[0] = 3ull << 32 | (uint32_t)context->vm; /* each vCPU has its idle task */
		key[1] = context->vcpu;
	} else if (context->guest && context->vm >= 0) {
		key[0] = (uint64_t)context->vcpu << 34 | 1ull << 32 | (uint32_t)context->vm;
		key[1] = context->guest_space;
	} else if (context->guest && context->vmcs) {
		key[0] = 2;
		key[1] = context->vmcs;
	} else {
		key[0] = 4 + 2 * (context->tid > 0) + context->guest;
		key[1] = context->tid > 0 ? (uint32_t)context->tid : context->stream;
	}
}

static struct lane *find_lane(struct callstack *cs, const struct ptmod_context *context)
{
	uint64_t key[2], *index;
	struct lane *lane;

	lane_key(context, key);
	index = map_insert(&cs->lane_index, key[0], key[1]);
	if (!index)
		return NULL;
	if (*index)
		return cs->lanes.at[*index - 1];
	lane = calloc(1, sizeof(*lane));
	if (!lane || vec_push(&cs->lanes, lane)) {
		free(lane);
		return NULL;
	}
	*index = cs->lanes.len;
	lane->public.index = *index - 1;
	lane->public.context = &lane->context;
	lane->hash = key_add(key_add(0, key[0]), key[1]);
	lane->context = *context;
	return lane;
}

/* Spares the hash look-up. Two contexts of one lane may fail it, which costs only that. */
static bool is_same_lane(const struct ptmod_context *a, const struct ptmod_context *b)
{
	return a->tid == b->tid && a->guest == b->guest && a->stream == b->stream &&
	       (!a->guest || (a->vm == b->vm && a->vcpu == b->vcpu && a->vmcs == b->vmcs &&
			      a->guest_task == b->guest_task && a->guest_space == b->guest_space));
}

static bool is_on_cpu(const struct lane *lane)
{
	return lane->state == LANE_RUNNING || lane->state == LANE_UNTRACED ||
	       lane->state == LANE_IN_RECORDER;
}

/* Gives a stream to @lane, and takes it from whichever had it. */
static void take_stream(struct callstack *cs, struct lane *lane, struct lane **holder,
			uint32_t stream)
{
	struct lane *old = *holder;

	*holder = lane;
	if (!old || old == lane || old->context.stream != stream || !is_on_cpu(old))
		return;
	set_state(cs, old,
		  old->context.guest != lane->context.guest &&
				  old->context.tid == lane->context.tid ?
			  LANE_OTHER_SIDE :
			  LANE_OFF_CPU);
}

/* The slow path: applies the pending branch, which led to @offset in @block. */
static noinline void arrive(struct callstack *cs, struct lane *lane,
			    const struct ptmod_block *block, size_t offset)
{
	const struct place *place =
		routines_place(cs->routines, block->mapping, block->ip + offset);
	struct arrival at = { .code = block->code + offset, .size = block->nr_bytes - offset };

	if (!place) {
		callstack_note_error(cs, -ENOMEM);
		return;
	}
	/* A copy, as the branch may look up other places and so evict this one. */
	at.place = *place;
	branch_arrive(cs, lane, &at);
	lane->first = at.place.first;
	lane->size = at.place.size;
	lane->mapping = block->mapping;
	lane->branch.kind = BRANCH_NONE;
}

/* For a block of a routine that switches stacks, or calls by pushing. */
static noinline void note_stack_use(struct lane *lane, const struct ptmod_block *block)
{
	struct frame *top = lane_top(lane);
	const struct stack_use *use = frame_routine(top)->use;

	for (size_t i = 0; use && i < use->loads.len; i++)
		top->loaded_sp |=
			top->entry_ip + use->loads.list[i].at - block->ip < block->nr_bytes;
	for (size_t i = 0; use && i < use->push_calls.len; i++) {
		if (top->entry_ip + use->push_calls.list[i].at == lane->branch.ip &&
		    !top->loaded_sp) {
			lane->branch.kind = BRANCH_CALL;
			lane->branch.next = top->entry_ip + use->push_calls.list[i].to;
		}
	}
}

static inline bool needs_each_block(const struct frame *top)
{
	return top->traits & (TRAIT_SWITCHES | TRAIT_PUSH_CALLS);
}

/* Makes the last instruction of @block the pending branch. */
static always_inline void note_branch(struct callstack *cs, struct lane *lane,
				      const struct ptmod_block *block)
{
	static const uint8_t kinds[PTMOD_CLASS_PTWRITE + 1] = {
		[PTMOD_CLASS_CALL] = BRANCH_CALL,
		[PTMOD_CLASS_RETURN] = BRANCH_RETURN,
		[PTMOD_CLASS_FAR_RETURN] = BRANCH_FAR_RETURN,
		[PTMOD_CLASS_FAR_JUMP] = BRANCH_INDIRECT,
	};

	lane->branch.ip = ptmod_block_last_ip(block);
	lane->branch.next = block->ip + block->nr_bytes;
	lane->branch.mapping = block->mapping;
	lane->branch.kind = block->last_class < ARRAY_SIZE(kinds) ? kinds[block->last_class] : 0;
	if (block->last_class == PTMOD_CLASS_JUMP && (block->flags & PTMOD_BLOCK_INDIRECT))
		lane->branch.kind = BRANCH_INDIRECT;
	lane->branch.after_pop = lane->branch.kind == BRANCH_INDIRECT && idiom_pops_last(block);
	if (unlikely(lane_top(lane) && needs_each_block(lane_top(lane))))
		note_stack_use(lane, block);
	if (unlikely(block->last_class == PTMOD_CLASS_FAR_CALL) && lane_top(lane)) {
		lane->interruption = (struct interruption){
			.resume = lane->branch.next,
			.active = true,
			.far_call = true,
			.execs = (lane_top(lane)->traits & TRAIT_EXECS) || idiom_execs(block),
		};
		kernel_time_far_call(cs, lane, block);
	}
}

static always_inline void report_place(struct callstack *cs, struct lane *lane,
				       const struct ptmod_block *block)
{
	if (cs->observer.runs && !cs->error)
		callstack_note_error(cs, cs->observer.runs(cs->observer.arg, lane, block));
}

/* For a block that runs on into the next function, and for an observer of instructions. */
static noinline void run_instructions(struct callstack *cs, struct lane *lane,
				      const struct ptmod_block *block)
{
	const struct observer *observer = &cs->observer;
	size_t offset = 0;

	for (size_t i = 0; i < block->nr_insns && !cs->error; offset += block->lengths[i++]) {
		uint64_t ip = block->ip + offset;

		if (i && ip - lane->first >= lane->size && lane->size > 1) {
			lane->branch.ip = ip - block->lengths[i - 1];
			lane->branch.mapping = block->mapping;
			arrive(cs, lane, block, offset);
			report_place(cs, lane, block);
		}
		if (observer->instruction && !cs->error)
			callstack_note_error(cs,
					     observer->instruction(observer->arg, lane,
								   block->mapping, ip, cs->tsc));
		lane->public.instructions++;
		cs->moment++;
	}
}

/* Routines with a trait need branch_arrive(), and so never get into the cache. */
static noinline bool learn_callee(struct callstack *cs, struct callee *callee,
				  const struct ptmod_block *block)
{
	const struct place *place = routines_place(cs->routines, block->mapping, block->ip);

	if (!place || !place_is_start(place) || place->routine->traits ||
	    idiom_calls_ahead(block->code, block->nr_bytes))
		return false;
	*callee = (struct callee){ place->ip, place->size, place->routine, place->mapping };
	return true;
}

/* What branch_arrive() would do for a call of an ordinary function. Returns whether it was one. */
static always_inline bool fast_call(struct callstack *cs, struct lane *lane,
				    const struct ptmod_block *block)
{
	struct callee *callee =
		&cs->callees[block->ip * 0x9e3779b97f4a7c15ull >> (64 - CALLEE_BITS)];
	struct ptmod_call call = { .type = PTMOD_CALL_ENTER };
	size_t depth = lane->stack.frames.len;
	struct frame *frame;

	if ((callee->ip != block->ip || callee->mapping != block->mapping || !callee->routine) &&
	    !learn_callee(cs, callee, block))
		return false;
	/* A near call may be an idiom, and only the slow path grows or cuts a stack. */
	if (block->ip - lane->branch.next <= IDIOM_NEAR || depth == lane->stack.frames.cap ||
	    depth >= PTMOD_MAX_DEPTH)
		return false;
	frame = stack_add(cs, lane, callee->routine, PTMOD_FRAME_CALL, lane->branch.next);
	frame->caller_first = lane->first;
	frame->caller_size = lane->size;
	lane->first = callee->ip;
	lane->size = callee->size;
	call.frame = &frame->public;
	stack_report(cs, lane, &call);
	return true;
}

/* The same for the return from such a call. */
static always_inline bool fast_return(struct callstack *cs, struct lane *lane,
				      const struct ptmod_block *block, const struct frame *top)
{
	struct ptmod_call call = { .type = PTMOD_CALL_LEAVE,
				   .frame = &top->public,
				   .ticks = cs->tsc - top->public.start_tsc,
				   .instructions =
					   lane->public.instructions - top->start_instructions };

	/* caller_size is 0 in frames that the slow path pushed, which sends them back there. */
	if (top->return_ip != block->ip || block->ip - top->caller_first >= top->caller_size ||
	    block->mapping != top->public.site_mapping || top->return_jumps)
		return false;
	stack_report(cs, lane, &call);
	lane->first = top->caller_first;
	lane->size = top->caller_size;
	lane->stack.frames.len--;
	return true;
}

static inline bool lies_within(const struct lane *lane, const struct ptmod_block *block)
{
	return block->ip - lane->first < lane->size &&
	       block->ip + block->nr_bytes - lane->first <= lane->size &&
	       block->mapping == lane->mapping;
}

/* Applies the lane's last branch, which led to @block. */
static always_inline void apply_branch(struct callstack *cs, struct lane *lane,
				       const struct ptmod_block *block)
{
	const struct frame *top = lane_top(lane);
	uint32_t kind = lane->branch.kind;

	if (likely(top && !top->hidden && !top->loaded_sp && !lane->interruption.active &&
		   lane->state == LANE_RUNNING) &&
	    (kind == BRANCH_CALL ? fast_call(cs, lane, block) :
				   kind == BRANCH_RETURN && fast_return(cs, lane, block, top))) {
		lane->mapping = block->mapping;
		lane->branch.kind = BRANCH_NONE;
		return;
	}
	/* As within a step, so that no stack depends on where the steps are cut. */
	if (kind == BRANCH_INDIRECT && top && !top->stub && !needs_each_block(top) &&
	    !lane->interruption.active && lies_within(lane, block))
		kind = BRANCH_NONE;
	if (kind != BRANCH_NONE || lane->interruption.active ||
	    block->ip - lane->first >= lane->size || block->mapping != lane->mapping) {
		if (unlikely(lane->state == LANE_UNTRACED))
			kernel_time_find_absence(cs, lane);
		if (unlikely(lane->state == LANE_OFF_CPU || lane->state == LANE_OTHER_SIDE))
			set_state(cs, lane, LANE_UNTRACED);
		arrive(cs, lane, block, 0);
	}
	if (unlikely(lane->state != LANE_RUNNING))
		set_state(cs, lane, LANE_RUNNING);
}

static void run_blocks(struct callstack *cs, struct lane *lane, const struct ptmod_step *step)
{
	const struct ptmod_block *const *next = step->blocks, *const *end = next + step->nr_blocks;
	bool per_insn = cs->observer.instruction;

	while (next < end && !cs->error) {
		const struct ptmod_block *block = *next++;
		uint64_t count = block->nr_insns;

		apply_branch(cs, lane, block);
		report_place(cs, lane, block);
		if (unlikely(per_insn || (!lies_within(lane, block) && lane->size > 1))) {
			run_instructions(cs, lane, block);
			count = 0;
		} else if (likely(lane_top(lane) && !lane_top(lane)->stub &&
				  !needs_each_block(lane_top(lane)))) {
			/* Most branches stay in their function, and need only be counted. */
			while (block->last_class <= PTMOD_CLASS_JUMP && next < end &&
			       lies_within(lane, *next)) {
				block = *next++;
				count += block->nr_insns;
			}
		}
		lane->public.instructions += count;
		cs->moment += count;
		note_branch(cs, lane, block);
	}
	lane->last_tsc = cs->tsc;
}

/* What run_blocks() would do with the blocks that these stretches stand for. */
static void run_stretches(struct callstack *cs, struct lane *lane, const struct outline *outline,
			  size_t first, size_t count)
{
	const struct stretch *stretch = outline->stretches.at + first, *end = stretch + count;

	for (; stretch < end && !cs->error; stretch++) {
		apply_branch(cs, lane, stretch->first);
		report_place(cs, lane, stretch->first);
		if (stretch->folded_frames) {
			stack_reveal(cs, lane);
			cs->nr_frames += stretch->folded_frames;
		}
		if ((stretch->folded_frames | stretch->nr_sums) && cs->observer.folded &&
		    !cs->error)
			callstack_note_error(cs, cs->observer.folded(cs->observer.arg, lane,
								     stretch, outline->sums.at));
		if (unlikely(stretch->instructions == stretch->first->nr_insns &&
			     !lies_within(lane, stretch->first) && lane->size > 1)) {
			run_instructions(cs, lane, stretch->first);
		} else {
			lane->public.instructions += stretch->instructions;
			cs->moment += stretch->instructions;
		}
		note_branch(cs, lane, stretch->last);
	}
	lane->last_tsc = cs->tsc;
}

/* Of the lane's time away, the last @waited ticks were spent waiting for the recorder. */
static void switch_in(struct callstack *cs, struct lane *lane, uint64_t waited)
{
	if (lane->state == LANE_OFF_CPU) {
		kernel_time_end_absence(cs, lane, waited);
		lane->state = LANE_UNTRACED;
		lane->state_tsc = cs->tsc;
	}
	kernel_time_switch_in(cs, lane);
}

/* Any call or return may lie in a gap, so nothing that was known of the stack still holds. */
static void cut_stack(struct callstack *cs, struct lane *lane)
{
	branch_finish(cs, lane);
	stack_pop_to(cs, lane, 0, PTMOD_CALL_CUT);
	lane->branch = (struct branch){ 0 };
	lane->interruption = (struct interruption){ 0 };
	lane->size = 0;
	lane->started = false;
	lane->stack = (struct stack){ .frames = lane->stack.frames };
	lane->mark.kind = MARK_NONE;
	lane->doubts.len = 0;
	lane->kernel.in_step = false;
	lane->kernel.unpaired = false;
	switches_note_gap(cs, lane);
	set_state(cs, lane, LANE_LOST);
}

void callstack_cut_all(struct callstack *cs)
{
	vec_for_each(lane, &cs->lanes)
		cut_stack(cs, *lane);
}

/* @ran is the lane whose code was the last on the stream; the event may be in another context. */
static void take_event(struct callstack *cs, struct lane *lane, struct lane *ran,
		       const struct ptmod_event *event)
{
	struct ptmod_call gap = { .type = PTMOD_CALL_GAP, .gap = event };

	switch (event->type) {
	case PTMOD_EVENT_GAP:
		if (ran != lane && is_on_cpu(ran))
			cut_stack(cs, ran);
		cut_stack(cs, lane);
		stack_report(cs, lane, &gap);
		break;
	case PTMOD_EVENT_DISABLED:
		branch_disable(cs, ran, event->ip);
		set_state(cs, ran, LANE_UNTRACED);
		break;
	case PTMOD_EVENT_ASYNC_DISABLED:
		kernel_time_note_clock(cs, ran);
		set_state(cs, ran,
			  branch_take_mark(cs, ran, event->ip) ? LANE_IN_RECORDER : LANE_UNTRACED);
		branch_interrupt(cs, ran, event->ip, 0);
		kernel_time_interrupt(cs, ran, event->ip);
		break;
	case PTMOD_EVENT_INTERRUPT:
		branch_take_mark(cs, ran, event->ip);
		branch_interrupt(cs, ran, event->ip, event->to);
		kernel_time_interrupt(cs, ran, event->ip);
		break;
	case PTMOD_EVENT_SWITCH_IN:
		switch_in(cs, lane, event->value);
		break;
	case PTMOD_EVENT_SWITCH_OUT:
		if (is_on_cpu(lane))
			lane->last_tsc = cs->tsc;
		if (lane->state != LANE_NEW && lane->state != LANE_LOST)
			set_state(cs, lane, LANE_OFF_CPU);
		break;
	default:
		break;
	}
}

struct lane *callstack_lane(struct callstack *cs, const struct ptmod_context *context)
{
	return find_lane(cs, context);
}

/*
 * Where a guest's task is unknown, any task of that address space may have run, whose stack is then
 * out of date. Both top tables of page-table isolation count as one.
 */
static noinline void doubt_guest_tasks(struct callstack *cs, struct lane *lane)
{
	const struct ptmod_context *context = &lane->context;
	uint64_t space = context->cr3 | CR3_PAIR_MASK, *unknown_at;

	if (!context->guest_task) {
		unknown_at = map_insert(&cs->parking.owners, context->vm, space);
		if (unknown_at)
			*unknown_at = cs->tsc;
		else
			callstack_note_error(cs, -ENOMEM);
		return;
	}
	unknown_at = map_find(&cs->parking.owners, context->vm, space);
	if (unknown_at && *unknown_at >= lane->last_tsc && lane->state == LANE_OFF_CPU)
		cut_stack(cs, lane);
}

/* Nothing is missing from the CPUs that were traced, so this is a gap for the stacks alone. */
static noinline void doubt_absence(struct callstack *cs, struct lane *lane)
{
	struct ptmod_event event = { .type = PTMOD_EVENT_GAP, .gap.cause = PTMOD_GAP_OTHER_CPU };

	if (trace_misses_turn(cs->routines->trace, lane->context.tid, lane->state_tsc, cs->tsc))
		take_event(cs, lane, lane, &event);
}

int callstack_outlined_step(struct callstack *cs, const struct ptmod_step *step,
			    const struct outline *outline, size_t first)
{
	const struct ptmod_context *context = step->context;
	struct lane **holder = vec_slot(&cs->by_stream, context->stream);
	struct lane *lane = holder ? *holder : NULL;

	if (unlikely(!lane || !is_same_lane(&lane->context, context)))
		lane = holder ? find_lane(cs, context) : NULL;
	if (!lane)
		return -ENOMEM;
	cs->tsc = max_u64(cs->tsc, step->tsc);
	lane->context = *context;
	if (unlikely(context->guest) && lane != *holder && context->vm >= 0)
		doubt_guest_tasks(cs, lane);
	if (unlikely(lane->state == LANE_OFF_CPU || lane->state == LANE_OTHER_SIDE))
		doubt_absence(cs, lane);
	if (step->event) {
		struct lane *ran = *holder;

		if (!ran || ran->context.stream != context->stream || !is_on_cpu(ran) ||
		    ran->context.tid != context->tid)
			ran = lane;
		take_event(cs, lane, ran, step->event);
		if (unlikely(lane->kernel.lags || step->event->type == PTMOD_EVENT_GAP))
			kernel_time_follow_overflow(cs, lane, step->event);
	} else {
		take_stream(cs, lane, holder, context->stream);
		if (outline)
			run_stretches(cs, lane, outline, first, step->nr_blocks);
		else
			run_blocks(cs, lane, step);
	}
	if (cs->observer.step && !cs->error)
		callstack_note_error(cs, cs->observer.step(cs->observer.arg, &lane->public, step));
	return cs->error;
}

void callstack_go_on(struct callstack *cs, const struct ptmod_step *step, uint64_t tsc,
		     uint64_t instructions, const struct ptmod_block *last)
{
	struct lane *lane = cs->by_stream.at[step->context->stream];

	cs->tsc = max_u64(cs->tsc, tsc);
	cs->moment += instructions;
	lane->public.instructions += instructions;
	lane->last_tsc = cs->tsc;
	note_branch(cs, lane, last);
}

void callstack_next_step(struct callstack *cs, const struct ptmod_step *step)
{
	cs->tsc = max_u64(cs->tsc, step->tsc);
	run_blocks(cs, cs->by_stream.at[step->context->stream], step);
}

int callstack_step(struct callstack *cs, const struct ptmod_step *step)
{
	return callstack_outlined_step(cs, step, NULL, 0);
}

/* Leaves the frames that are still open at the end of the trace. */
int callstack_finish(struct callstack *cs)
{
	vec_for_each(lane, &cs->lanes) {
		branch_finish(cs, *lane);
		stack_pop_to(cs, *lane, 0, PTMOD_CALL_CUT);
	}
	return cs->error;
}

void callstack_free(struct callstack *cs)
{
	vec_for_each(lane, &cs->lanes) {
		vec_free(&(*lane)->stack.frames);
		vec_free(&(*lane)->doubts);
		free(*lane);
	}
	vec_free(&cs->lanes);
	vec_free(&cs->by_stream);
	parking_free(&cs->parking);
	map_free(&cs->lane_index);
	map_free(&cs->awaited);
	*cs = (struct callstack){ 0 };
}

const struct ptmod_frame *ptmod_lane_frame(const struct ptmod_lane *public, size_t index)
{
	const struct stack *stack = &((const struct lane *)public)->stack;

	if (index >= stack->frames.len)
		return NULL;
	return &stack->frames.at[stack->frames.len - 1 - index].public;
}
