/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* Tells whether a routine is the one that the user named. */
#ifndef PTMOD_CALLSTACK_MATCHER_H
#define PTMOD_CALLSTACK_MATCHER_H

#include <ptmod/calls.h>

#include "image/names.h"
#include "util/map.h"
#include "util/vec.h"

struct matcher {
	struct ptmod_trace *trace;
	const char *name; /* a name, symbol or alias, or a shell pattern */
	VEC(uint8_t) known; /* for each routine: 0 not yet, 1 no, 2 yes */
	bool searched;
	struct name_query query;
	struct map found; /* the functions that @name fits, and the hashes of their names */
};

/* 1 or 0, or -ENOMEM. */
int matcher_test(struct matcher *matcher, const struct ptmod_routine *routine);

/* Leaves it as new. */
void matcher_free(struct matcher *matcher);

#endif
