/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/*
 * A fragment is the code that direct jumps reach from one address and that has no copy yet; mostly
 * a function. Following the code needs no symbols or tables, and a byte that is no code can only
 * make a copy that never runs.
 */
#ifndef PTMOD_CAPTURE_RELOCATE_FRAGMENT_H
#define PTMOD_CAPTURE_RELOCATE_FRAGMENT_H

#include "capture/relocate/arena.h"
#include "x86/instrument.h"

enum item_kind {
	ITEM_PLAIN,
	ITEM_COND,
	ITEM_SHORT_COND, /* LOOP and JRCXZ, which have no long form */
	ITEM_JUMP,
	ITEM_CALL,
	ITEM_INDIRECT_JUMP,
	ITEM_INDIRECT_CALL,
	ITEM_RETURN,
	ITEM_SYSCALL,
	ITEM_AS_IT_IS, /* it cannot run as a copy */
	/* These are no instructions. */
	ITEM_ENTRY, /* the first item */
	ITEM_EXIT, /* to a copy outside the fragment, which may not exist yet */
};

struct item {
	uint64_t ip;
	uint64_t target; /* of a direct branch or an operand relative to RIP; a RET's immediate */
	uint64_t copy; /* its address, once it has been encoded */
	uint8_t kind; /* enum item_kind */
	uint8_t length;
	uint8_t opcode;
	uint8_t modrm_at; /* offsets in the instruction, or 0 */
	uint8_t relative_at;
	uint8_t rex;
	bool has_fs, short_address;
	bool stops; /* what follows it is most likely no code */
};

/* The arrays have one entry for each item. */
struct fragment {
	VEC(struct item) items;
	struct ptmod_unit *units;
	uint32_t *assumed;
};

/* Finds the items from @ip on, and plans their PTWRITEs. 0 or -ENOMEM. */
int fragment_plan(struct fragment *fragment, struct code_arena *arena, struct effect_cache *effects,
		  int memory_fd, uint64_t ip);
void fragment_free(struct fragment *fragment);

#endif
