/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* Adds up the waits and system calls within one call. A zeroed one is empty. */
#ifndef PTMOD_ANALYSIS_WAIT_SUMS_H
#define PTMOD_ANALYSIS_WAIT_SUMS_H

#include <ptmod/latency.h>

#include "util/pool.h"

struct wait_sum {
	struct ptmod_slow_wait public;
	struct ptmod_wait wait; /* its reason is unknown in a sum of time on a CPU */
	size_t order;
};

struct wait_sums {
	VEC(struct wait_sum) all;
	struct map index; /* by a call's brief text, and by reason, waker and thread; plus one */
	struct pool briefs;
	/* The latest system call, and the sum of its time on a CPU. */
	const struct ptmod_syscall *syscall;
	const char *brief;
	size_t on_cpu;
};

/* Takes any report of the call's lane. Returns 0 or -ENOMEM. */
int wait_sums_add(struct wait_sums *sums, const struct ptmod_call *call);

/* Keeps those of more than @least_ticks, the longest first. */
void wait_sums_finish(struct wait_sums *sums, uint64_t least_ticks);

void wait_sums_free(struct wait_sums *sums);

#endif
