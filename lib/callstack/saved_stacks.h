/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* The state of the call stacks as bytes, which only the same build of the library can read. */
#ifndef PTMOD_CALLSTACK_SAVED_STACKS_H
#define PTMOD_CALLSTACK_SAVED_STACKS_H

#include "callstack/callstack.h"
#include "util/bytes.h"

enum routine_kind {
	ROUTINE_FUNCTION,
	ROUTINE_UNNAMED,
	ROUTINE_AMBIGUOUS,
	ROUTINE_INLINED,
};

struct saved_routine {
	uint64_t ip;
	uint32_t mapping, kind;
};

struct saved_routine routine_save(const struct routine *routine);

/* Finds or makes it, and returns its index plus one; 0 if there is no such function, or -ENOMEM. */
int routines_remake(struct routines *routines, const struct saved_routine *saved);

/* Routines are saved by their index, so they must be the same when it is read. */
void stacks_save(const struct callstack *cs, struct byte_writer *out);

/* @cs must have no lanes. The bytes need not be trusted. Returns 0, -ENOMEM or -EBADMSG. */
int stacks_restore(struct callstack *cs, struct byte_reader *in);

/* The same from all of @saved. If that is empty, so are the stacks. */
int stacks_restore_from(struct callstack *cs, const struct byte_writer *saved);

void inferred_callers_save(const struct inferred_callers *inferred, struct byte_writer *out);
int inferred_callers_restore(struct inferred_callers *inferred, struct byte_reader *in);

/* Differs between most builds whose bytes differ. */
uint64_t saved_stacks_layout(void);

#endif
