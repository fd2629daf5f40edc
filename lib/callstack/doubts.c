// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * Where several frames or stacks fit a jump, the returns that follow may tell which it was. The
 * pass that runs ahead notes them under the jump's moment, for later passes to read in time.
 *
 * - What is noted is where the flow really went, so it holds whichever frame that pass chose.
 * - A lane's open doubts are in order of depth, and end when it leaves its stack.
 * - Equal runs of returns share their entries.
 */
#include "callstack/callstack.h"

/* Returns without end, as from a wrong binary, must not use up the memory. */
#define MAX_NOTED (1 << 22)
#define OVERTAKEN (1ull << 32)

/* Takes the returns of the frames at and below @depth off the fast path, which notes nothing. */
static void watch_returns(struct stack *stack, size_t depth)
{
	for (size_t i = depth + 1; i-- && depth - i < DOUBT_RETURNS;)
		stack->frames.at[i].caller_size = 0;
}

void doubts_open(struct callstack *cs, struct lane *lane)
{
	struct doubt doubt = { .moment = lane_moment(lane), .depth = lane->stack.frames.len - 1 };

	if (!cs->learnt || !lane_top(lane) || lane->doubts.len >= MAX_NOTED)
		return;
	lane->last_unwound = lane_moment(lane);
	callstack_note_error(cs, vec_push(&lane->doubts, doubt));
	watch_returns(&lane->stack, doubt.depth);
}

void doubts_lower(struct lane *lane, size_t depth)
{
	struct doubt *end = lane->doubts.at;
	size_t first = lane->doubts.len;

	while (first && lane->doubts.at[first - 1].depth > depth)
		first--;
	if (first == lane->doubts.len)
		return;
	end += first;
	for (size_t i = first; i < lane->doubts.len; i++) {
		*end = lane->doubts.at[i];
		end->depth = depth;
		end += ++end->steps < DOUBT_RETURNS;
	}
	lane->doubts.len = end - lane->doubts.at;
}

static int note_return(struct inferred_callers *learnt, struct doubt *doubt, uint64_t ip,
		       bool overtaken)
{
	uint64_t *slot, *noted;

	if (learnt->returns.len >= MAX_NOTED || learnt->doubts.len >= MAX_NOTED)
		return 0;
	slot = map_insert(&learnt->return_index, doubt->last, ip);
	if (slot && !*slot && !vec_push(&learnt->returns, (struct later_return){ ip, doubt->last }))
		*slot = learnt->returns.len;
	noted = map_insert(&learnt->doubts, doubt->moment, 0);
	if (!slot || !*slot || !noted)
		return -ENOMEM;
	doubt->last = *slot;
	*noted = *slot | (overtaken ? OVERTAKEN : 0);
	return 0;
}

bool doubts_note_return(struct callstack *cs, struct lane *lane, size_t called, uint64_t ip)
{
	size_t first = lane->doubts.len;

	while (first && lane->doubts.at[first - 1].depth >= called)
		first--;
	if (first == lane->doubts.len)
		return false;
	for (size_t i = first; i < lane->doubts.len; i++) {
		struct doubt *doubt = &lane->doubts.at[i];

		callstack_note_error(cs, note_return(cs->learnt, doubt, ip,
						     doubt->moment != lane->last_unwound));
		/* So that it counts as a step at the outermost frame too. */
		doubt->depth++;
	}
	doubts_lower(lane, called - !!called);
	return true;
}

void doubts_look_ahead(struct callstack *cs, const struct lane *lane, struct later_returns *later)
{
	const struct inferred_callers *inferred = stack_inferred_callers(cs);
	const uint64_t *noted = inferred ? map_find(&inferred->doubts, lane_moment(lane), 0) : NULL;
	size_t first = DOUBT_RETURNS;

	for (uint32_t i = noted ? *noted : 0; i && first; i = inferred->returns.at[i - 1].before)
		later->ips[--first] = inferred->returns.at[i - 1].ip;
	later->len = DOUBT_RETURNS - first;
	later->overtaken = noted && *noted & OVERTAKEN;
	memmove(later->ips, later->ips + first, later->len * sizeof(*later->ips));
}

size_t doubts_fit(const struct later_returns *later, const struct stack *stack, size_t index,
		  bool *refuted)
{
	for (size_t count = 0; count < later->len; count++) {
		uint64_t ip = stack_next_return(stack, &index);

		if (ip != later->ips[count]) {
			*refuted = ip;
			return count;
		}
	}
	*refuted = false;
	return later->len;
}
