/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* Hashes of all that an index depends on, by which a stale one is noticed. */
#ifndef PTMOD_INDEX_FINGERPRINT_H
#define PTMOD_INDEX_FINGERPRINT_H

#include <sys/stat.h>

#include "callstack/routines.h"

struct fingerprint {
	uint64_t library, trace, code;
};

/* @file is that of the trace. */
struct fingerprint fingerprint_of(struct ptmod_trace *trace, const struct stat *file);

/* Of their names and extents, and of what they do to a stack. */
uint64_t fingerprint_of_routines(const struct routines *routines);

#endif
