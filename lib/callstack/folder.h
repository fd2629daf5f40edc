/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* Turns the hops of a step into stretches, and folds the calls that it can. */
#ifndef PTMOD_CALLSTACK_FOLDER_H
#define PTMOD_CALLSTACK_FOLDER_H

#include "callstack/outline.h"
#include "callstack/scripts.h"

/* Deeper calls are left to the reader. */
#define FOLDER_MAX_DEPTH 256

/* A call that may yet be folded. */
struct level {
	struct hop hop; /* that began it */
	uint32_t routine;
	uint32_t return_ip, return_place;
	uint32_t folded_instructions, folded_frames;
	uint8_t nr_tail_calls; /* between the call and it */
	bool is_called, is_stub;
};

struct tally {
	uint32_t nr_open; /* in the levels */
	uint32_t calls, self, total;
};

/* A zeroed one is ready, once it has @sites. */
struct folder {
	struct sites *sites;
	struct outline *outline;
	enum folding folding;
	/* The first is the stretch under way, whose frame only the reader knows. */
	struct level levels[FOLDER_MAX_DEPTH + 1];
	struct level *top;
	VEC(struct tally) tallies; /* by routine */
	VEC(uint32_t) tallied; /* the first node of each routine that has calls there */
};

/* Begins a step at @node. Without memory, these set @sites->failed. */
void folder_begin(struct folder *folder, uint32_t node);
void folder_take(struct folder *folder, const struct hop *hops, size_t count);

/* Ends the step after @node, with @position instructions. */
void folder_end(struct folder *folder, uint32_t node, uint32_t position);

void folder_free(struct folder *folder);

#endif
