/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/*
 * Where the flow is within a segment. The slow path owns this state; the fast path and the libipt
 * engine borrow it, and hand it back as the slow path would have left it.
 *
 * Node numbers mean something only in the attached cache. All else is held as addresses, so the
 * state can move to another cache at any pause.
 */
#ifndef PTMOD_DECODE_ENGINE_STATE_H
#define PTMOD_DECODE_ENGINE_STATE_H

#include "decode/engine/exec_context.h"

/* The CPU compresses a return only to one of this many newest calls. */
#define CPU_RETURN_DEPTH 64

/*
 * Calls that leave a filter never return in the trace, and would keep a stack of that depth full,
 * which stops a lane at every run. So ours has more room, and is cut back when a branch turns tracing off.
 */
#define RETURN_STACK_DEPTH 96
#define RETURN_STACK_MAX_FLOOR 128

/* The entries in use are [floor, top). They move down when the floor gets too high. */
struct return_stack {
	int top, floor;
	uint32_t epoch; /* of the views that its nodes belong to */
	node_id below; /* a batch scheduler reads under an empty stack, and ignores what it gets */
	node_id nodes[RETURN_STACK_MAX_FLOOR + RETURN_STACK_DEPTH + 2 * (RUN_MAX_PUSHES + 1)];
};

/* How many of the oldest of @depth calls are dropped then. */
static inline long return_stack_excess(long depth)
{
	return depth > CPU_RETURN_DEPTH ? depth - CPU_RETURN_DEPTH : 0;
}

/* Brent's cycle search, for code that loops for ever without needing a packet. */
struct loop_guard {
	uint64_t ip;
	uint64_t steps;
};

static inline bool loop_guard_trips(struct loop_guard *guard, uint64_t ip)
{
	if (guard->steps && ip == guard->ip)
		return true;
	guard->steps++;
	if (!(guard->steps & (guard->steps - 1)))
		guard->ip = ip;
	return false;
}

enum flow_state {
	FLOW_DISABLED,
	FLOW_RUNNING,
	FLOW_NO_CODE, /* tracing is on, but the place is unknown */
	FLOW_OVERFLOWED, /* not even that is known */
	FLOW_DONE, /* with the segment */
};

/* The search for a safe place to go on, in the two states of being lost. */
struct recovery {
	uint64_t offset; /* up to here the lost bytes have been reported */
	uint64_t target; /* of the last item, if that was a TIP that may be safe */
	bool has_target;
	bool dropped_bits, dropped_full_tnt;
};

struct slow_path {
	struct exec_context exec;
	struct items items;
	const struct ptmod_cpu *cpu;
	bool single_step; /* return after every node or event */
	bool in_batch; /* where time is not read, return with @wants_fast_path for a lane */
	bool wants_fast_path;

	uint8_t state; /* enum flow_state */
	uint64_t ip;
	node_id node; /* at @ip; 0 if it must be looked up */
	uint64_t bits; /* of a TNT that is partly used, under a stop bit */
	struct item item; /* the next one, if @has_item */
	bool has_item;
	struct loop_guard guard;
	uint64_t disabled_at;

	struct recovery recovery;
	uint64_t tried_offset; /* of the last item at whose place the flow was taken up again */
	bool tips_deferred; /* seen in this segment */
	bool calls_lost; /* in this segment, so a return can have a call that was not seen */
	bool distrust_next_header;

	struct return_stack stack;
	uint64_t saved_returns[RETURN_STACK_DEPTH]; /* the stack while no cache is attached */
};

static inline bool slow_path_oldest_bit(uint64_t bits)
{
	return bits >> (62 - __builtin_clzll(bits)) & 1;
}

static inline void slow_path_drop_bit(struct slow_path *slow)
{
	uint64_t oldest = 1ull << (62 - __builtin_clzll(slow->bits));

	slow->bits = (slow->bits & (oldest - 1)) | oldest;
	slow->guard.steps = 0;
}

#endif
