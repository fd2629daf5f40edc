// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * Chooses the calls to report, and gives them their depths.
 *
 * - Whether a frame is reported is settled at its enter, so its leave always matches.
 * - Inlined functions have frames only here, on top of the real frame that holds their code.
 */
#include "callstack/call_filter.h"

#define MAX_INLINES 32

static inline bool is_in_kernel(const struct ptmod_call *call)
{
	return call->type >= PTMOD_CALL_ON_CPU && call->type <= PTMOD_CALL_SYSCALL;
}

static struct filter_frame *top_of(const struct filter_lane *lane)
{
	return lane->stack.len ? &lane->stack.at[lane->stack.len - 1] : NULL;
}

static int report(const struct call_filter *filter, const struct ptmod_call *call)
{
	return filter->call ? filter->call(filter->arg, call) : 0;
}

static int enter(struct call_filter *filter, struct filter_lane *lane, struct ptmod_call *call,
		 uint32_t chain)
{
	const struct filter_frame *outer = top_of(lane);
	struct filter_frame entry = {
		.serial = filter->serial++,
		.enter_tsc = call->tsc,
		.start_instructions = call->lane->instructions,
		.chain = chain,
		.depth = outer ? outer->depth : 0,
		.wanted = !filter->opts.function || (outer && outer->wanted),
	};

	if (vec_reserve(&lane->stack, 1) || !lane->stack.at)
		return -ENOMEM;
	if (!entry.wanted) {
		int wanted = matcher_test(&filter->matcher, call->frame->routine);

		if (wanted < 0)
			return wanted;
		entry.wanted = wanted;
	}
	entry.reported =
		entry.wanted && (!filter->opts.max_depth || entry.depth < filter->opts.max_depth);
	call->depth = entry.depth;
	entry.depth += entry.reported;
	filter->reported += entry.reported;
	lane->stack.at[lane->stack.len++] = entry;
	return entry.reported ? report(filter, call) : 0;
}

static int leave(struct call_filter *filter, struct filter_lane *lane, struct ptmod_call *call)
{
	const struct filter_frame *entry = &lane->stack.at[--lane->stack.len];

	call->depth = entry->depth - 1;
	return entry->reported ? report(filter, call) : 0;
}

/* Real frames count their ids up from 1, so these count down from the top. */
static struct ptmod_frame inlined_frame(const struct call_filter *filter, uint32_t chain,
					uint64_t serial, uint64_t tsc)
{
	return (struct ptmod_frame){ .routine = &filter->chains.at[chain - 1].routine->public,
				     .id = ~serial,
				     .start_tsc = tsc,
				     .kind = PTMOD_FRAME_INLINE };
}

/* Leaves the innermost frame, an inlined function, at @end. */
static int leave_inlined(struct call_filter *filter, struct filter_lane *lane,
			 const struct ptmod_call *cause, uint64_t end)
{
	const struct filter_frame *entry = top_of(lane);
	struct ptmod_frame frame =
		inlined_frame(filter, entry->chain, entry->serial, entry->enter_tsc);
	struct ptmod_call call = {
		.type = PTMOD_CALL_LEAVE,
		.lane = cause->lane,
		.frame = &frame,
		.tsc = cause->tsc,
		.ticks = end - min_u64(end, frame.start_tsc),
		.instructions = cause->lane->instructions - entry->start_instructions,
	};

	if (cause->frame)
		frame.flags = cause->frame->flags & (PTMOD_CALL_UNWOUND | PTMOD_CALL_CUT);
	return leave(filter, lane, &call);
}

int call_filter_call(void *arg, struct ptmod_call *call)
{
	struct call_filter *filter = arg;
	struct filter_lane *lane = vec_slot(&filter->lanes, call->lane->index);
	const struct filter_frame *top;
	int status = 0;

	if (!lane)
		return -ENOMEM;
	if (unlikely(lane->in_gap) && call->type == PTMOD_CALL_ENTER) {
		lane->in_gap = false;
		status = report(filter, &(struct ptmod_call){ .type = CALL_AFTER_GAP,
							      .lane = call->lane,
							      .tsc = call->tsc });
	}
	if (call->type == PTMOD_CALL_ENTER)
		return status ?: enter(filter, lane, call, 0);
	if (call->type == PTMOD_CALL_LEAVE) {
		/* Inlined functions end with the frame that holds them. */
		while (unlikely(top_of(lane)->chain) && !status)
			status = leave_inlined(filter, lane, call,
					       call->frame->start_tsc + call->ticks);
		return status ?: leave(filter, lane, call);
	}
	lane->in_gap |= call->type == PTMOD_CALL_GAP && filter->reports_gap_ends;
	top = top_of(lane);
	call->depth = top ? top->depth : 0;
	if (is_in_kernel(call) && (!top || !top->wanted))
		return 0;
	/* A system call is a level of its own. */
	if (call->type == PTMOD_CALL_SYSCALL && filter->opts.max_depth &&
	    call->depth >= filter->opts.max_depth)
		return 0;
	return report(filter, call);
}

int call_filter_every_call(void *arg, struct ptmod_call *call)
{
	struct call_filter *filter = arg;
	struct filter_lane *lane = vec_slot(&filter->lanes, call->lane->index);
	bool enters = call->type == PTMOD_CALL_ENTER;

	if (!lane)
		return -ENOMEM;
	if (unlikely(is_in_kernel(call) && !lane->depth))
		return 0;
	call->depth = lane->depth - (call->type == PTMOD_CALL_LEAVE);
	lane->depth = call->depth + enters;
	filter->reported += enters;
	return report(filter, call);
}

/* Returns the chain, plus one, of @routine inlined into @outer at @site; 0 is no memory. */
static uint32_t extend_chain(struct call_filter *filter, uint32_t outer,
			     const struct ptmod_source *site, const struct routine *routine)
{
	struct inline_chain chain = { routine, outer };
	uint64_t *index;

	if (!routine)
		return 0;
	index = map_insert(&filter->chain_index, (uint64_t)outer << 32 | routine->public.index,
			   (uint64_t)site->line << 32 | site->column);
	if (index && !*index && !vec_push(&filter->chains, chain))
		*index = filter->chains.len;
	return index ? *index : 0;
}

/* The chain at @ip plus one, 0 if nothing is inlined there, or -ENOMEM. */
static int64_t find_chain(struct call_filter *filter, uint32_t mapping, uint64_t ip)
{
	struct ptmod_source frames[MAX_INLINES];
	uint64_t *known = map_insert(&filter->chain_at, mapping, ip);
	uint32_t chain = 0;
	size_t count;

	if (!known)
		return -ENOMEM;
	if (*known)
		return *known - 1;
	count = ptmod_inlines_at(filter->routines->trace, mapping, ip, frames, MAX_INLINES);
	for (; count > 1; count--) {
		chain = extend_chain(filter, chain, &frames[count - 1],
				     routines_inlined(filter->routines, mapping, ip,
						      frames[count - 2].function ?: "[inlined]"));
		if (!chain)
			return -ENOMEM;
	}
	*known = chain + 1ull;
	return chain;
}

static bool chain_lies_in(const struct call_filter *filter, uint32_t chain, uint32_t outer)
{
	while (chain && chain != outer)
		chain = filter->chains.at[chain - 1].outer;
	return chain == outer;
}

/* Enters the next function on the way to @chain. */
static int enter_inlined(struct call_filter *filter, struct filter_lane *lane,
			 struct ptmod_call call, uint32_t chain)
{
	struct ptmod_frame frame;

	while (filter->chains.at[chain - 1].outer != top_of(lane)->chain)
		chain = filter->chains.at[chain - 1].outer;
	frame = inlined_frame(filter, chain, filter->serial, call.tsc);
	call.frame = &frame;
	return enter(filter, lane, &call, chain);
}

/* No branch marks the start or the end of an inlined function, so each instruction is looked at. */
int call_filter_instruction(void *arg, const struct lane *tracked, uint32_t mapping, uint64_t ip,
			    uint64_t tsc)
{
	struct ptmod_call call = { .type = PTMOD_CALL_ENTER, .lane = &tracked->public, .tsc = tsc };
	struct call_filter *filter = arg;
	struct filter_lane *lane = vec_slot(&filter->lanes, call.lane->index);
	int64_t chain = find_chain(filter, mapping, ip);
	int status = 0;

	if (!lane || chain < 0)
		return -ENOMEM;
	if (!top_of(lane) || lane_top(tracked)->hidden)
		return 0;
	while (!status && !chain_lies_in(filter, chain, top_of(lane)->chain))
		status = leave_inlined(filter, lane, &call, tsc);
	while (!status && top_of(lane)->chain != chain)
		status = enter_inlined(filter, lane, call, chain);
	return status;
}

void call_filter_rewind(struct call_filter *filter)
{
	vec_for_each(lane, &filter->lanes)
		vec_free(&lane->stack);
	vec_free(&filter->lanes);
	filter->serial = 0;
}

void call_filter_free(struct call_filter *filter)
{
	call_filter_rewind(filter);
	matcher_free(&filter->matcher);
	vec_free(&filter->chains);
	map_free(&filter->chain_at);
	map_free(&filter->chain_index);
}
