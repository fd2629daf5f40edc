/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* The code that a fuzzer traces: the ranges that select it, its bytes, and the keys of its edges. */
#ifndef PTMOD_CAPTURE_FUZZ_CODE_H
#define PTMOD_CAPTURE_FUZZ_CODE_H

#include <ptmod/fuzz.h>

#include "capture/filter_symbols.h"

struct fuzz_object {
	struct ptmod_place place; /* its file stays open in fuzz_code.symbols */
	uint64_t length;
	uint8_t *bytes;
	uint64_t home; /* the address at which it is decoded; 0 until it has been seen */
	uint64_t key; /* of its first byte */
	bool has_keys; /* if not, it only lies between others in a shared range */
};

/* Where the objects lie in one span. All is 0 for one that is not mapped. */
struct fuzz_layout {
	struct ptmod_range ranges[PTMOD_MAX_RANGES];
};

/* A zeroed one is empty. */
struct fuzz_code {
	struct filter_symbols symbols;
	VEC(struct fuzz_object) objects;
	struct ptmod_ranges ranges; /* one for each object, unless @shares_ranges */
	bool shares_ranges; /* the CPU has too few; the objects then cannot move */
	struct ptmod_cpu cpu;
	struct ptmod_trace *trace;
	struct ptmod_edges *edges; /* for the objects that have a home */
};

/* Finds what @opts names in process @pid. It needs no driver. */
int fuzz_code_find(struct fuzz_code *code, const struct ptmod_fuzz_opts *opts, int32_t pid,
		   struct ptmod_error *err);

int fuzz_code_choose_ranges(struct fuzz_code *code, int32_t pid, unsigned int nr_ranges,
			    struct ptmod_error *err);

/* Copies all code in the ranges. */
int fuzz_code_copy(struct fuzz_code *code, int32_t pid, struct ptmod_error *err);

/*
 * Gives a home to the objects that @layout shows for the first time. Returns 1 if all of them lie at
 * home there, 0 if not, or an error.
 */
int fuzz_code_place(struct fuzz_code *code, const struct fuzz_layout *layout,
		    struct ptmod_error *err);

/* A part of an object, as while the loader maps it, does not say where the whole lies. */
static inline bool fuzz_layout_has(const struct fuzz_layout *layout, const struct fuzz_code *code,
				   size_t index)
{
	const struct ptmod_range *range = &layout->ranges[index];

	return range->last && range->last - range->first + 1 == code->objects.at[index].length;
}

void fuzz_code_free(struct fuzz_code *code);

#endif
