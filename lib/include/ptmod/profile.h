/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* Where the instructions and the time went. */
#ifndef PTMOD_PROFILE_H
#define PTMOD_PROFILE_H

#include <ptmod/calls.h>

enum ptmod_profile_by {
	PTMOD_PROFILE_BY_FUNCTION,
	PTMOD_PROFILE_BY_LINE,
	PTMOD_PROFILE_BY_IP,
	PTMOD_PROFILE_BY_OBJECT,
	PTMOD_PROFILE_BY_THREAD, /* from calls only */
};

enum ptmod_profile_order {
	PTMOD_ORDER_SELF,
	PTMOD_ORDER_TOTAL,
	PTMOD_ORDER_CALLS,
	PTMOD_ORDER_SELF_TIME,
	PTMOD_ORDER_TOTAL_TIME,
};

struct ptmod_profile_opts {
	size_t size;
	uint32_t by; /* enum ptmod_profile_by */
	uint32_t order; /* enum ptmod_profile_order; the largest comes first */
	uint64_t limit; /* keep only so many rows */
	bool inlines; /* from calls: inlined functions have their own rows */
	/*
	 * From calls, by function: a name or a shell pattern. Each row is then one of its callers,
	 * with the figures of the calls of it that came from there.
	 */
	const char *callers;
};

/*
 * An instruction belongs to the symbol that holds its address, from counts as from calls. A total takes in callees, and counts nothing twice in recursion. A line's or an address's calls
 * are those that it makes. Times leave out what was spent off the CPU.
 */
struct ptmod_profile_row {
	const char *function; /* NULL if unknown, and by object; by thread, its label */
	const char *file; /* by line; NULL for all of a function's code that has none */
	uint32_t line;
	uint32_t mapping;
	uint64_t ip; /* where the function starts, or the first address of the line that was met */
	uint64_t self, total; /* instructions */
	uint64_t calls;
	uint64_t self_ticks, total_ticks;
	uint64_t off_cpu_ticks; /* with callees */
	const struct ptmod_context *thread; /* by thread: as it first ran */
};

struct ptmod_profile;

/* Quick, but gives @self alone. The counts are as from ptmod_counter_counts(). */
PTMOD_API int ptmod_profile_from_counts(struct ptmod_profile **profile, struct ptmod_trace *trace,
					const struct ptmod_count *counts, size_t nr_counts,
					const struct ptmod_profile_opts *opts,
					struct ptmod_error *err);

/* Runs @calls, which must outlive the profile. */
PTMOD_API int ptmod_profile_from_calls(struct ptmod_profile **profile, struct ptmod_calls *calls,
				       const struct ptmod_profile_opts *opts,
				       struct ptmod_error *err);

/* NULL past the last. */
PTMOD_API const struct ptmod_profile_row *ptmod_profile_row(const struct ptmod_profile *profile,
							    size_t index);

PTMOD_API void ptmod_profile_free(struct ptmod_profile *profile);

#endif
