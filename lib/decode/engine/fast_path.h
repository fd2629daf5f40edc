/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/*
 * The fast engine's quick half: one look-up for each TNT or TIP. It takes a run whole or not at
 * all, and stops at the first packet that is not routine. The result is what the slow path would
 * have found.
 */
#ifndef PTMOD_DECODE_ENGINE_FAST_PATH_H
#define PTMOD_DECODE_ENGINE_FAST_PATH_H

#include "decode/engine/state.h"

#define OPCODE_PAD 0x00
#define OPCODE_MTC 0x59
#define OPCODE_TIP 0x0d
#define OPCODE_PGD 0x01
#define OPCODE_PGE 0x11
#define OPCODE_IP_MASK 0x1f
#define IP_FORM_SHIFT 5
#define OPCODE_CYC 0x03
#define OPCODE_OVF 0xf302
#define CYC_FIRST_HAS_MORE 0x04

/* Up to this depth no run can push the oldest call off the stack. */
#define SAFE_STACK_DEPTH (RETURN_STACK_DEPTH - RUN_MAX_PUSHES - 1)
_Static_assert(SAFE_STACK_DEPTH < RUN_DEFERS, "no stack may take a run that defers a TIP");

/* Times are those of the trace. */
struct fast_time {
	uint64_t told; /* the latest that the context knows */
	uint64_t used; /* the latest of the packets taken */
	uint64_t next; /* of the packet at @next_at */
	const uint8_t *next_at;
	uint64_t deadline;
};

struct fast_path {
	const uint8_t *at;
	const uint8_t *end; /* a routine packet that starts before this is whole */
	uint64_t last_tag;
	node_id node;
	unsigned int bits;
	node_id *floor; /* of the slow path's return stack */
	long depth;
	struct slow_path *slow;
	struct fast_time time;
};

/* Takes runs for as long as it can. It needs a node, and neither bits nor an item in hand. */
void fast_path_run(struct slow_path *slow);

/* The parts of that, for the batch scheduler. The first returns false if it cannot start now. */
bool fast_path_start(struct fast_path *s, struct slow_path *slow);
void fast_path_stop(struct fast_path *s);

/* Counts one run, or passes one filler. Returns false if the slow path must take over. */
bool fast_path_count_one(struct fast_path *s);

/* The same for a log. It goes on until a new time has had its run, as a lane tells no time. */
bool fast_path_log_one(struct fast_path *s);

static inline void fast_path_note_time_used(struct fast_path *s)
{
	s->time.used = s->at != s->time.next_at ? s->time.next : s->time.used;
}

/* The size of the padding, MTC or CYC at @at; 0 if it is none, or one for the slow path. */
static always_inline unsigned int filler_size(const uint8_t *at)
{
	if ((*at & OPCODE_CYC) == OPCODE_CYC) {
		unsigned int more = (*at & CYC_FIRST_HAS_MORE) != 0;
		unsigned int still_more = at[1] & more;

		/* It is longer yet, or erratum SKD007 may have put an OVF in it. */
		if (unlikely((at[2] & still_more) | (load_le(at + 1, 2) == OPCODE_OVF)))
			return 0;
		return 1 + more + still_more;
	}
	if (*at == OPCODE_MTC)
		return 2;
	return __builtin_ctzll(load_le(at, 8) | 1ull << 56) / 8;
}

/* Passes one of those. Returns false if the slow path must take over. */
static always_inline bool fast_path_pass_filler(struct fast_path *s)
{
	struct items *items = &s->slow->items;
	unsigned int size = filler_size(s->at);
	const uint8_t *at = s->at;

	if (!size || items->timeless) {
		s->at += size;
		return size;
	}
	fast_path_note_time_used(s);
	if (*at == OPCODE_MTC) {
		timing_mtc(&items->timing, at[1]);
	} else if (*at != OPCODE_PAD) {
		uint64_t cycles = at[0] >> 3 | (at[1] >> 1) << 5 | (at[2] >> 1) << 12;

		timing_cyc(&items->timing, cycles & ((1u << (7 * size - 2)) - 1));
	}
	s->at += size;
	s->time.next = max_u64(s->time.used, items->timing.tsc);
	s->time.next_at = s->at;
	return s->time.next < s->time.deadline;
}

#endif
