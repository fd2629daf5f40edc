/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* How long the calls of one function took, and why the slowest took longer than the median. */
#ifndef PTMOD_LATENCY_H
#define PTMOD_LATENCY_H

#include <ptmod/calls.h>

#define PTMOD_LATENCY_MAX_SLOWEST 100

struct ptmod_latency_opts {
	size_t size;
	const char *function; /* a name or a shell pattern */
	uint32_t nr_slowest; /* how many to explain; any costs a second pass */
	bool inlines;
	/* Sees the return of each call that is counted. May be NULL. */
	int (*each)(void *arg, const struct ptmod_call *call);
	void *each_arg;
};

/* This struct never grows. */
struct ptmod_duration {
	uint64_t ticks, calls;
};

struct ptmod_latency_summary {
	uint64_t calls; /* that were seen from start to end, recursive ones too */
	uint64_t partial; /* that were not, and are left out */
	uint64_t total_ticks; /* in which the time of a call inside another counts once */
	const struct ptmod_duration *durations; /* each that occurred, the shortest first */
	size_t nr_durations;
	uint64_t ambiguous; /* calls whose start or end cannot be told, and are left out */
	uint64_t sum_ticks; /* of all durations, for their mean */
	uint64_t wait_ticks; /* that those calls waited for the recorder; no duration includes it */
};

/* This struct never grows. */
struct ptmod_spent {
	uint64_t ticks, calls, instructions;
};

/* A call path on which a slow call spent notably more than the median call. */
struct ptmod_cause {
	/*
	 * A callee, or "[off CPU]", "[kernel or untraced]", "[guest or host]", "[other stack]" or
	 * "[ptmod]".
	 */
	const char *name;
	uint32_t depth; /* 0 is the function itself */
	bool main; /* it is on the path that explains the most */
	struct ptmod_spent slow, median; /* with callees */
};

/* The time that a slow call spent in one way: its waits that are alike, or its time in the kernel. */
struct ptmod_slow_wait {
	const struct ptmod_syscall *syscall; /* the first that they lay in; NULL for none */
	/* The first, but with the sum of ready_ticks. NULL for the time on a CPU in such calls. */
	const struct ptmod_wait *wait;
	uint64_t ticks, count;
};

struct ptmod_slow_call {
	const struct ptmod_context *context;
	uint64_t number; /* it was the function's first, second, ... call to return */
	uint64_t start_tsc, ticks;
	uint64_t end_tsc; /* later than their sum if it waited for the recorder */
};

struct ptmod_latency;

/* Runs @calls, which must outlive the result. */
PTMOD_API int ptmod_latency_measure(struct ptmod_latency **latency, struct ptmod_calls *calls,
				    const struct ptmod_latency_opts *opts, struct ptmod_error *err);

PTMOD_API const struct ptmod_latency_summary *ptmod_latency_summary(
	const struct ptmod_latency *latency);

/* The shortest duration that @per_million of the calls did not exceed; 0 without calls. */
PTMOD_API uint64_t ptmod_latency_quantile(const struct ptmod_latency *latency,
					  uint32_t per_million);

/* The slowest first, of those that took longer than the median; NULL past the last. */
PTMOD_API const struct ptmod_slow_call *ptmod_latency_slow_call(const struct ptmod_latency *latency,
								size_t index);

/* Its causes, each before its callees and the larger first; NULL past the last. */
PTMOD_API const struct ptmod_cause *ptmod_slow_call_cause(const struct ptmod_slow_call *call,
							  size_t index);

/* Those that took a notable part of its extra time, the longest first; NULL past the last. */
PTMOD_API const struct ptmod_slow_wait *ptmod_slow_call_wait(const struct ptmod_slow_call *call,
							     size_t index);

PTMOD_API void ptmod_latency_free(struct ptmod_latency *latency);

#endif
