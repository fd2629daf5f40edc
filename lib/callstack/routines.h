/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* The routines of a trace, each made once, and which of them holds an address. */
#ifndef PTMOD_CALLSTACK_ROUTINES_H
#define PTMOD_CALLSTACK_ROUTINES_H

#include <ptmod/calls.h>

#include "util/map.h"
#include "util/vec.h"
#include "x86/stack_use.h"

/* What a routine does to the stack. */
enum trait {
	TRAIT_STUB = 0x01, /* only passes control on */
	TRAIT_COLD = 0x02, /* is a part of another */
	TRAIT_SETJMP = 0x04, /* may return twice */
	TRAIT_UNWINDS = 0x08, /* jumps to a frame further out */
	TRAIT_THROWS = 0x10, /* and that to a landing pad */
	TRAIT_SWITCHES = 0x20, /* may load another stack pointer */
	TRAIT_SAVES_SP = 0x40, /* and keeps this one */
	TRAIT_EXECS = 0x80,
	TRAIT_ROOT = 0x100, /* has no caller */
	TRAIT_SWAPS = 0x200, /* saves, loads once, and does not switch back itself */
	TRAIT_HANDS_OVER = 0x400, /* and what it then calls never returns to it */
	TRAIT_RESUMES_INSIDE = 0x800, /* or a stack that it saved goes on at a label of its own */
	TRAIT_PUSH_CALLS = 0x1000, /* calls by a push and a jump */
	TRAIT_RETURN_THUNK = 0x2000, /* a stub that stands for a return */
	TRAIT_THUNK = 0x4000, /* a stub against speculation, which any function may use */
};

#define TRAITS_OF_SWITCH \
	(TRAIT_SWITCHES | TRAIT_SAVES_SP | TRAIT_SWAPS | TRAIT_HANDS_OVER | TRAIT_RESUMES_INSIDE)

struct routine {
	struct ptmod_routine public;
	uint32_t traits;
	struct stack_use *use; /* only if its code switches stacks or calls by pushing */
	char name[]; /* if it has no symbol */
};

/* The code around an address. */
struct place {
	uint64_t ip;
	uint64_t first, size; /* what lies within has the same @routine */
	const struct routine *routine; /* NULL without a symbol */
	uint32_t mapping;
};

#define PLACE_CACHE_BITS 14

struct routines {
	struct ptmod_trace *trace;
	VEC(struct routine *) all;
	struct map by_function, by_address, by_inline; /* to the index, plus one */
	struct map landing_pads; /* from a call, to its pad plus one */
	struct place places[1 << PLACE_CACHE_BITS];
};

struct routines *routines_new(struct ptmod_trace *trace);
void routines_free(struct routines *routines);

/* In these, @number is that of a mapping. */
int routines_find_place(struct routines *routines, uint32_t number, uint64_t ip,
			struct place *place);

/* Each of these returns NULL if memory runs out. A place lasts until the next is looked up. */
static inline const struct place *routines_place(struct routines *routines, uint32_t mapping,
						 uint64_t ip)
{
	struct place *place = &routines->places[(ip + mapping) * 0x9e3779b97f4a7c15ull >>
						(64 - PLACE_CACHE_BITS)];

	if (likely(place->ip == ip && place->mapping == mapping && place->size))
		return place;
	return routines_find_place(routines, mapping, ip, place) ? NULL : place;
}

/* Code without a symbol that is entered at @ip. Mapping 0 and ip 0 stand for untraced code. */
const struct routine *routines_unnamed(struct routines *routines, uint32_t number, uint64_t ip);

/* Stands for a frame that is one of several. */
#define AMBIGUOUS_NAME "[ambiguous]"
const struct routine *routines_ambiguous(struct routines *routines);

const struct routine *routines_inlined(struct routines *routines, uint32_t number, uint64_t ip,
				       const char *name);

/* Where an exception in the call at @site lands, or 0. */
uint64_t routines_landing_pad(struct routines *routines, uint32_t number, uint64_t site);

static inline bool place_is_start(const struct place *place)
{
	return place->routine && place->ip == place->first;
}

#endif
