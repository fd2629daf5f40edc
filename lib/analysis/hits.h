/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* Execution counts by object and address, whichever processes they ran in. */
#ifndef PTMOD_ANALYSIS_HITS_H
#define PTMOD_ANALYSIS_HITS_H

#include <ptmod/cover.h>
#include <ptmod/symbols.h>

#include "util/vec.h"

struct object_hits {
	const struct ptmod_mapping *mapping; /* one of the object's; NULL if it did not run */
	VEC(struct ptmod_count) counts; /* @ip is the object's own address; in that order */
	struct ptmod_cover_origin origin;
	bool chosen; /* for the user of the hits */
};

struct hits {
	VEC(struct object_hits) objects;
};

/* Takes the objects that match @pattern, or all if that is NULL. Returns 0 or -ENOMEM. */
int hits_gather(struct hits *hits, struct ptmod_trace *trace, const struct ptmod_count *counts,
		size_t nr_counts, const char *pattern);
void hits_free(struct hits *hits);

/* The index of the first count at or after @address. */
size_t hits_find(const struct object_hits *hits, uint64_t address);

/* Widens @origin, which is empty if zeroed, to take in @more. */
void origin_add(struct ptmod_cover_origin *origin, struct ptmod_cover_origin more);

/* Whether @path or its last part matches @pattern, which may be NULL. */
bool path_matches(const char *path, const char *pattern);

/* Whether it is a file that is no library, by its name. */
bool is_program(const struct ptmod_object *object);

#endif
