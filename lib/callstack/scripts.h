/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/*
 * What each run does to a stack, worked out once: its script. A hop is a branch that does not
 * stay in its place. Most runs have none, and cost only a look at their brief.
 */
#ifndef PTMOD_CALLSTACK_SCRIPTS_H
#define PTMOD_CALLSTACK_SCRIPTS_H

#include "callstack/regular.h"
#include "decode/cache/runs.h"

struct hop {
	uint32_t from, to; /* nodes */
	uint32_t position; /* how many instructions come before @to */
};

/* Hops are copied this many at a time, and so read and written past the last. */
#define HOP_STRIDE 4

struct script {
	uint32_t first, last; /* nodes */
	uint32_t hops; /* the index of its first; they end where the next script's begin */
	uint32_t path; /* the index of its first node in the cache's paths */
};

/*
 * A brief has the run's instructions, whether it has hops, the place in which it starts and the one
 * in which it goes on. Where two runs meet in the same place, there is no hop between them.
 */
#define BRIEF_HAS_HOPS (1u << PLACE_BITS)
#define BRIEF_NO_EXIT (NO_PLACE - 1)

static inline uint32_t brief_instructions(uint64_t brief)
{
	return brief >> PLACE_BITS & 0x7fff;
}

/* With BRIEF_HAS_HOPS. */
static inline uint32_t brief_entry(uint64_t brief)
{
	return brief >> (15 + PLACE_BITS);
}

static inline uint32_t brief_exit(uint64_t brief)
{
	return brief & NO_PLACE;
}

/* A zeroed one is empty. */
struct scripts {
	struct arena briefs, scripts; /* by run; one more script holds where the next begins */
	struct arena hops;
	uint32_t nr_scripts;
};

/* Writes the scripts of the runs that are new. Returns 0 or -ENOMEM. */
int scripts_update(struct scripts *scripts, struct sites *sites, const struct runs *runs);
void scripts_free(struct scripts *scripts);

#endif
