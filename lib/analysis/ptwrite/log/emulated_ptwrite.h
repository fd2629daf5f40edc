/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/*
 * perf's emulated PTWRITE: a jump over a signature, then 64 conditional branches to the very next
 * instruction, whose outcomes are the value.
 */
#ifndef PTMOD_ANALYSIS_PTWRITE_LOG_EMULATED_PTWRITE_H
#define PTMOD_ANALYSIS_PTWRITE_LOG_EMULATED_PTWRITE_H

#include "analysis/thread_code.h"
#include "callstack/idioms.h"

#define EMULATED_SIGNATURE_SIZE 16

/* Interrupts can begin a value inside another. Beyond this many the oldest is given up. */
#define EMULATED_MAX_NESTING 8

struct emulated_value {
	uint64_t value;
	uint64_t ip; /* after the signature */
	uint64_t next_ip; /* where it goes on, however much else runs first */
	uint32_t mapping;
	uint8_t nr_bits;
	uint8_t prefix; /* the byte at @ip */
	bool lost_bits; /* the trace did not tell some outcome */
};

/* One thread's unfinished values. A zeroed one has none. */
struct emulated {
	unsigned int len;
	struct emulated_value at[EMULATED_MAX_NESTING];
};

static inline bool emulated_may_begin(const struct ptmod_block *block)
{
	return block->last_class == PTMOD_CLASS_JUMP &&
	       block->target == block->ip + block->nr_bytes + EMULATED_SIGNATURE_SIZE;
}

/* Returns the value that @block completes, until the next call, or NULL. */
const struct emulated_value *emulated_take(struct emulated *emulated, struct thread_code *place,
					   const struct ptmod_block *block);

#endif
