/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/*
 * What a worker can tell of a branch from the code alone. A regular branch is one for which the
 * rules of branches.c give the same answer on any stack:
 *
 * - a jump that stays in its place does nothing;
 * - a call of a plain routine pushes a frame, and a return to its return address pops it;
 * - a jump to the start of a plain routine that is not running is a tail call;
 * - a stub that only jumps through a table gives way to a plain routine.
 *
 * To call a branch irregular is always right, and only slower. Like the code cache, nothing here
 * fails: without memory the answer is "irregular", and @failed is set.
 */
#ifndef PTMOD_CALLSTACK_REGULAR_H
#define PTMOD_CALLSTACK_REGULAR_H

#include "callstack/matcher.h"
#include "callstack/routines.h"
#include "decode/cache/blocks.h"

/* Places are numbered from 1. A node has none if it has no symbol, or runs on into the next. */
#define PLACE_BITS 24
#define NO_PLACE ((1u << PLACE_BITS) - 1)

/* How a node ends. */
enum exit {
	EXIT_JUMP, /* or no branch */
	EXIT_TABLE_JUMP, /* through one pointer at a fixed address, as in a PLT */
	EXIT_MAYBE_THUNK, /* its one instruction jumps through a register */
	EXIT_CALL,
	EXIT_RETURN,
	EXIT_IRREGULAR,
};

/* What it means to arrive at a node. */
enum entry {
	ENTRY_UNKNOWN,
	ENTRY_IRREGULAR,
	ENTRY_STUB,
	ENTRY_UNNAMED, /* a plain routine if it is called, but only another mapping can tail-call it */
	ENTRY_FUNCTION,
};

/* One for each node of the cache. */
struct site {
	uint32_t place; /* 0 until the site is filled in */
	uint32_t routine; /* that starts here: its index in the worker's routines */
	uint32_t ip; /* its low half, which is enough within a place */
	uint8_t nr_bytes, nr_insns;
	uint8_t exit;
	uint8_t entry : 7;
	bool has_any_target : 1; /* it ends in a jump that may go to a return address */
};

struct sites {
	struct cache *cache;
	struct routines *routines;
	struct matcher unfolded; /* its routines are irregular, if it has a name */
	struct arena sites, blocks; /* by node */
	struct block_store *store;
	struct map place_numbers;
	struct place place; /* the last that was looked up */
	uint32_t place_number;
	bool has_ptwrite_bits;
	bool failed;
};

/* A node is given by its number, not shifted. Sites move only in sites_reserve(). */
int sites_init(struct sites *sites, struct ptmod_trace *trace, struct cache *cache,
	       const char *unfolded);
void sites_fini(struct sites *sites);

/* Makes room for all nodes that the cache has now. */
int sites_reserve(struct sites *sites);

void site_fill(struct sites *sites, uint32_t number);
void site_find_entry(struct sites *sites, uint32_t number);
const struct ptmod_block *site_make_block(struct sites *sites, uint32_t number);

static inline struct site *site_at(const struct sites *sites, uint32_t node)
{
	return (struct site *)sites->sites.at + node;
}

static inline struct site *site_filled(struct sites *sites, uint32_t node)
{
	if (unlikely(!site_at(sites, node)->place))
		site_fill(sites, node);
	return site_at(sites, node);
}

static inline const struct node *site_node(const struct sites *sites, uint32_t node)
{
	return cache_node(sites->cache, node << NODE_ID_SHIFT);
}

static inline const struct ptmod_block *site_block(struct sites *sites, uint32_t node)
{
	return ((const struct ptmod_block **)sites->blocks.at)[node] ?:
								       site_make_block(sites, node);
}

/* Whether nothing happens to a stack when the flow goes @from one site @to another. */
static inline bool site_stays(const struct site *from, const struct site *to)
{
	return from->exit == EXIT_JUMP && from->place == to->place;
}

#endif
