/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* What the reports on memory references share. */
#ifndef PTMOD_ANALYSIS_PTWRITE_MEM_LOCALITY_H
#define PTMOD_ANALYSIS_PTWRITE_MEM_LOCALITY_H

#include <ptmod/locality.h>

#include "util/map.h"
#include "util/vec.h"

struct ptmod_locality {
	struct ptmod_trace *trace;
	const struct ptmod_decode_opts *decode;
	struct ptmod_locality_opts opts;
	struct ptmod_mem_totals mem_totals;
	struct ptmod_totals totals;
	VEC(struct ptmod_locality_row) rows;
	VEC(struct ptmod_locality_site) sites; /* those of all rows, in the rows' order */
};

/* The part of a reference that lies in one line or page. */
struct touch {
	const struct ptmod_references *batch;
	const struct ptmod_reference *reference;
	uint64_t space; /* tells processes and guests apart */
	uint64_t address; /* of the line or page */
	uint64_t bytes; /* of a line: a bit for each */
};

/* Returns 0, -ENOMEM or -E2BIG. */
typedef int touch_fn(void *arg, const struct touch *touch);

/* Decodes the trace, and calls @take for every line or page that each reference touches. */
int locality_pass(struct ptmod_locality *locality, touch_fn *take, void *arg,
		  struct ptmod_error *err);

/* map_insert() within PTMOD_LOCALITY_MAX. */
int locality_insert(struct map *map, uint64_t key1, uint64_t key2, uint64_t **value);

/* Each fills the rows, with their numbers of sites, and the sites. */
int locality_of_places(struct ptmod_locality *locality, struct ptmod_error *err);
int locality_over_time(struct ptmod_locality *locality, struct ptmod_error *err);

#endif
