/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/*
 * The fast engine. The slow path follows a segment one node at a time and knows every packet and
 * erratum; wherever the packets are plain branches, it lets fast_path_run() take whole runs instead.
 *
 * slow_path.c finds the place of each item in the code, and effects.c does what an item means once
 * its place is reached.
 */
#ifndef PTMOD_DECODE_ENGINE_SLOW_PATH_H
#define PTMOD_DECODE_ENGINE_SLOW_PATH_H

#include "decode/engine/exec_context.h"

/* The CPU compresses a return only to one of this many newest calls. */
#define RETURN_STACK_DEPTH 64
#define RETURN_STACK_MAX_FLOOR 128

/* The entries in use are [floor, top). They move down when the floor gets too high. */
struct return_stack {
	int top, floor;
	uint32_t epoch; /* of the views that its nodes belong to */
	node_id below; /* a batch scheduler reads under an empty stack, and ignores what it gets */
	node_id nodes[RETURN_STACK_MAX_FLOOR + RETURN_STACK_DEPTH + 2 * (RUN_MAX_PUSHES + 1)];
};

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
	bool in_batch; /* where time is not read, return with @wants_fast_path instead of sprinting */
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

/* Between these two the slow path uses a worker's cache. Any worker can carry on with it. */
void slow_path_attach(struct slow_path *slow, struct code_cache *code, struct flow_batch *batch);
void slow_path_detach(struct slow_path *slow, struct subtotals *subtotals);

/* Before the first segment of a span, or of a part of one. exec_context_start() is due as well. */
void slow_path_start(struct slow_path *slow, const struct ptmod_cpu *cpu);

/* Reads the PSB+. The segment's bytes must stay until the state is FLOW_DONE. */
void slow_path_enter(struct slow_path *slow, const struct segment *segment);

/* Goes on until the segment is done or slow_path_must_pause(). */
void slow_path_run(struct slow_path *slow);

static inline bool slow_path_must_pause(const struct slow_path *slow)
{
	const struct emitter *emitter = &slow->exec.emitter;

	return emitter->code->cache.failed ||
	       (emitter->batch && flow_batch_is_full(emitter->batch)) ||
	       code_cache_is_full(emitter->code);
}

/* The next item. An event's time holds from the moment that it is next, as in libipt. */
const struct item *slow_path_peek(struct slow_path *slow);

/* Does what the next item means. If it waits for a place, the flow must be there. */
void slow_path_apply(struct slow_path *slow);

/* Takes the next item, a TNT, in hand. Its time holds if it is the one that a branch needs. */
void slow_path_take_tnt(struct slow_path *slow, bool needed);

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

/* Gives up the rest of the segment. */
void slow_path_abandon(struct slow_path *slow, enum ptmod_gap_cause cause, uint32_t mapping);

/* The flow has run into missing code, or back to a call that was lost in some. */
void slow_path_lose_code(struct slow_path *slow, uint32_t mapping);

/* Deals with the next item in any state but FLOW_RUNNING. */
void slow_path_idle(struct slow_path *slow);

#endif
