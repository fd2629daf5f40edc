// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
#include "callstack/call_filter.h"

#define MAX_INLINES 32

static struct view_lane *lane_of(struct view *view, const struct ptmod_lane *lane)
{
	while (unlikely(view->lanes.len <= lane->index)) {
		if (vec_push(&view->lanes, (struct view_lane){ 0 }))
			return NULL;
	}
	return &view->lanes.at[lane->index];
}

static struct shown *top_of(const struct view_lane *lane)
{
	return lane->stack.len ? &lane->stack.at[lane->stack.len - 1] : NULL;
}

static bool is_long_enough(const struct view *view, uint64_t serial)
{
	return !view->min_ticks || (serial / 64 < view->long_enough.len &&
				    view->long_enough.at[serial / 64] >> serial % 64 & 1);
}

static int mark_long_enough(struct view *view, uint64_t serial)
{
	while (view->long_enough.len <= serial / 64) {
		if (vec_push(&view->long_enough, 0))
			return -ENOMEM;
	}
	view->long_enough.at[serial / 64] |= 1ull << serial % 64;
	return 0;
}

static int tell(const struct view *view, const struct ptmod_call *call)
{
	return view->call ? view->call(view->arg, call) : 0;
}

static int enter(struct view *view, struct view_lane *lane, struct ptmod_call *call, uint32_t chain)
{
	const struct shown *outer = top_of(lane);
	struct shown shown = {
		.serial = view->serial++,
		.enter_tsc = call->tsc,
		.start_instructions = call->lane->instructions,
		.chain = chain,
		.depth = outer ? outer->depth : 0,
		.wanted = !view->opts.function || (outer && outer->wanted),
	};

	if (vec_reserve(&lane->stack, 1) || !lane->stack.at)
		return -ENOMEM;
	if (!shown.wanted) {
		int wanted = matcher_test(&view->matcher, call->frame->routine);

		if (wanted < 0)
			return wanted;
		shown.wanted = wanted;
	}
	shown.reported = view->call && shown.wanted && is_long_enough(view, shown.serial) &&
			 (!view->opts.max_depth || shown.depth < view->opts.max_depth);
	call->depth = shown.depth;
	shown.depth += shown.reported;
	view->reported += shown.reported;
	lane->stack.at[lane->stack.len++] = shown;
	return shown.reported ? tell(view, call) : 0;
}

static int leave(struct view *view, struct view_lane *lane, struct ptmod_call *call)
{
	const struct shown *shown = &lane->stack.at[--lane->stack.len];
	uint64_t end = call->frame->start_tsc + call->ticks;

	if (!view->call && view->min_ticks && end >= shown->enter_tsc + view->min_ticks)
		return mark_long_enough(view, shown->serial);
	call->depth = shown->depth - 1;
	return shown->reported ? tell(view, call) : 0;
}

static struct ptmod_frame inlined_frame(const struct view *view, uint32_t chain, uint64_t serial,
					uint64_t tsc)
{
	return (struct ptmod_frame){ .routine = &view->chains.at[chain - 1].routine->public,
				     .id = ~serial,
				     .start_tsc = tsc,
				     .kind = PTMOD_FRAME_INLINE };
}

/* Leaves the innermost frame, an inlined function, at @end. */
static int leave_inlined(struct view *view, struct view_lane *lane, const struct ptmod_call *cause,
			 uint64_t end)
{
	const struct shown *shown = top_of(lane);
	struct ptmod_frame frame =
		inlined_frame(view, shown->chain, shown->serial, shown->enter_tsc);
	struct ptmod_call call = {
		.type = PTMOD_CALL_LEAVE,
		.lane = cause->lane,
		.frame = &frame,
		.tsc = cause->tsc,
		.ticks = end - min_u64(end, frame.start_tsc),
		.instructions = cause->lane->instructions - shown->start_instructions,
	};

	if (cause->frame)
		frame.flags = cause->frame->flags & (PTMOD_CALL_UNWOUND | PTMOD_CALL_CUT);
	return leave(view, lane, &call);
}

int view_call(void *arg, struct ptmod_call *call)
{
	struct view *view = arg;
	struct view_lane *lane = lane_of(view, call->lane);
	const struct shown *top;
	int status = 0;

	if (!lane)
		return -ENOMEM;
	if (call->type == PTMOD_CALL_ENTER)
		return enter(view, lane, call, 0);
	if (call->type == PTMOD_CALL_LEAVE) {
		while (unlikely(top_of(lane)->chain) && !status)
			status = leave_inlined(view, lane, call,
					       call->frame->start_tsc + call->ticks);
		return status ?: leave(view, lane, call);
	}
	top = top_of(lane);
	call->depth = top ? top->depth : 0;
	if (call->type == PTMOD_CALL_ON_CPU &&
	    (!top || !top->wanted || call->ticks < view->min_ticks))
		return 0;
	return tell(view, call);
}

int view_every_call(void *arg, struct ptmod_call *call)
{
	struct view *view = arg;
	struct view_lane *lane = lane_of(view, call->lane);
	bool enters = call->type == PTMOD_CALL_ENTER;

	if (!lane)
		return -ENOMEM;
	if (unlikely(call->type == PTMOD_CALL_ON_CPU && !lane->depth))
		return 0;
	call->depth = lane->depth - (call->type == PTMOD_CALL_LEAVE);
	lane->depth = call->depth + enters;
	view->reported += enters;
	return tell(view, call);
}

/* Returns the chain, plus one, of @source inlined into @outer at @site; 0 is no memory. */
static uint32_t extend_chain(struct view *view, uint32_t outer, const struct ptmod_source *site,
			     const struct routine *routine)
{
	struct chain chain = { routine, outer };
	uint64_t *index;

	if (!routine)
		return 0;
	index = map_insert(&view->chain_index, (uint64_t)outer << 32 | routine->public.index,
			   (uint64_t)site->line << 32 | site->column);
	if (index && !*index && !vec_push(&view->chains, chain))
		*index = view->chains.len;
	return index ? *index : 0;
}

/* The chain at @ip plus one, 0 if nothing is inlined there, or -ENOMEM. */
static int64_t find_chain(struct view *view, uint32_t mapping, uint64_t ip)
{
	struct ptmod_source frames[MAX_INLINES];
	uint64_t *known = map_insert(&view->chain_at, mapping, ip);
	uint32_t chain = 0;
	size_t count;

	if (!known)
		return -ENOMEM;
	if (*known)
		return *known - 1;
	count = ptmod_inlines_at(view->routines->trace, mapping, ip, frames, MAX_INLINES);
	for (; count > 1; count--) {
		chain = extend_chain(view, chain, &frames[count - 1],
				     routines_inlined(view->routines, mapping, ip,
						      frames[count - 2].function ?: "[inlined]"));
		if (!chain)
			return -ENOMEM;
	}
	*known = chain + 1ull;
	return chain;
}

static bool chain_lies_in(const struct view *view, uint32_t chain, uint32_t outer)
{
	while (chain && chain != outer)
		chain = view->chains.at[chain - 1].outer;
	return chain == outer;
}

/* Enters the next function on the way to @chain. */
static int enter_inlined(struct view *view, struct view_lane *lane, struct ptmod_call call,
			 uint32_t chain)
{
	struct ptmod_frame frame;

	while (view->chains.at[chain - 1].outer != top_of(lane)->chain)
		chain = view->chains.at[chain - 1].outer;
	frame = inlined_frame(view, chain, view->serial, call.tsc);
	call.frame = &frame;
	return enter(view, lane, &call, chain);
}

int view_instruction(void *arg, const struct lane *tracked, uint32_t mapping, uint64_t ip,
		     uint64_t tsc)
{
	struct ptmod_call call = { .type = PTMOD_CALL_ENTER, .lane = &tracked->public, .tsc = tsc };
	struct view *view = arg;
	struct view_lane *lane = lane_of(view, call.lane);
	int64_t chain = find_chain(view, mapping, ip);
	int status = 0;

	if (!lane || chain < 0)
		return -ENOMEM;
	if (!top_of(lane) || lane_top(tracked)->hidden)
		return 0;
	while (!status && !chain_lies_in(view, chain, top_of(lane)->chain))
		status = leave_inlined(view, lane, &call, tsc);
	while (!status && top_of(lane)->chain != chain)
		status = enter_inlined(view, lane, call, chain);
	return status;
}

void view_rewind(struct view *view)
{
	vec_for_each(lane, &view->lanes)
		vec_free(&lane->stack);
	vec_free(&view->lanes);
	view->serial = 0;
}

void view_free(struct view *view)
{
	view_rewind(view);
	vec_free(&view->matcher.known);
	vec_free(&view->long_enough);
	vec_free(&view->chains);
	map_free(&view->chain_at);
	map_free(&view->chain_index);
}
