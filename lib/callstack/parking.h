/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/*
 * The stacks that are switched out, found by what they wait for. Adding or taking one costs the
 * same however many there are.
 */
#ifndef PTMOD_CALLSTACK_PARKING_H
#define PTMOD_CALLSTACK_PARKING_H

#include "callstack/callstack.h"

/* A stack is known by up to this many of its return addresses. */
#define PARKED_RETURNS 16

/* A stack's place in one group. */
struct member {
	struct member *older, *newer;
	struct parked *parked;
	uint32_t group;
	uint32_t frame; /* that runs once the flow has shown all that the group's key says */
};

/* The stacks that have one key. */
struct group {
	struct member *oldest, *newest;
	size_t count;
	uint64_t doubted; /* the last moment at which one was resumed, and nothing said which */
};

struct parked {
	struct stack stack;
	struct parked *older, *newer;
	size_t nr_members;
	struct member members[];
};

#define parking_for_each(parked, parking) \
	for (const struct parked *parked = (parking)->oldest; parked; parked = parked->newer)

/* Each kind of key starts from its own value, and takes in addresses one by one. */
enum key_kind {
	KEY_RETURNS, /* where the stack goes on, and then each return address outwards */
	KEY_HELD, /* one return or setjmp address of its inner frames */
	KEY_GOROUTINE,
	KEY_POINTER, /* its stack pointer, and where it goes on */
};

static inline uint64_t key_add(uint64_t key, uint64_t value)
{
	key = (key * 0xd6e8feb86659fd93ull + value) * 0x9e3779b97f4a7c15ull;
	return key ^ key >> 29;
}

/* Takes over @stack, and empties it. Returns 0 or -ENOMEM. */
int parking_add(struct parking *parking, struct stack *stack);

/* NULL if no stack has that key. It lasts until the next is added. */
struct group *parking_find(const struct parking *parking, int64_t owner, uint64_t key);

/* Frees @parked. The result is in doubt if the stack may have run since it was parked. */
struct stack parking_take(struct parking *parking, struct parked *parked);

void parking_free(struct parking *parking);

#endif
