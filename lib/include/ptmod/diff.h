/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* How two traces differ. Arrays of two hold the first trace's value and then the second's. */
#ifndef PTMOD_DIFF_H
#define PTMOD_DIFF_H

#include <ptmod/calls.h>

enum ptmod_diff_measure {
	PTMOD_DIFF_INSTRUCTIONS, /* without callees */
	PTMOD_DIFF_CALLS,
	PTMOD_DIFF_TIME, /* on the CPU and without callees: ns, or ticks if the rate is unknown */
};

/* All functions of one name. This struct never grows. */
struct ptmod_diff_row {
	const char *function;
	uint64_t values[PTMOD_DIFF_TIME + 1][2];
};

struct ptmod_diff {
	const struct ptmod_diff_row *rows; /* the largest difference first */
	size_t nr_rows;
	struct ptmod_diff_row total;
};

/* Runs both @calls, which are of @traces. Rows are sorted by @measure. */
PTMOD_API int ptmod_diff_functions(struct ptmod_diff **diff, struct ptmod_trace *const traces[2],
				   struct ptmod_calls *const calls[2], uint32_t measure,
				   struct ptmod_error *err);
PTMOD_API void ptmod_diff_free(struct ptmod_diff *diff);

/* So many branches after a difference are searched for the place where the flows join. */
#define PTMOD_DIFF_JOIN_WINDOW 262144

struct ptmod_flow_diff_opts {
	size_t size;
	const struct ptmod_decode_opts *decode;
	uint32_t thread; /* counts from 0, in the order in which the threads first ran */
	/*
	 * Only branches in objects that match this shell pattern are compared. NULL is the programs
	 * without their libraries, whose string functions branch on where ASLR has put the data.
	 */
	const char *object;
};

enum ptmod_flow_verdict {
	PTMOD_FLOWS_SAME,
	PTMOD_FLOWS_PART,
	PTMOD_FLOWS_UNKNOWN, /* they are the same up to a gap */
};

/* A branch that ran. This struct never grows. */
struct ptmod_flow_place {
	uint64_t ip, target; /* @ip is 0 if the thread has ended, @target if it left the objects */
	uint32_t mapping, target_mapping;
	uint64_t instructions; /* that the thread had run, with this one */
	int32_t tid;
};

struct ptmod_flow_diff {
	size_t size;
	uint32_t verdict; /* enum ptmod_flow_verdict */
	uint64_t same_branches; /* before the difference or the gap */
	struct ptmod_flow_place part[2];
	bool joined;
	uint64_t apart[2]; /* the branches from @part to @join */
	struct ptmod_flow_place join[2];
};

/* Reads both flows in step, in constant memory. -ENODATA if the thread has no such branch. */
PTMOD_API int ptmod_diff_flows(struct ptmod_flow_diff *diff, struct ptmod_trace *const traces[2],
			       const struct ptmod_flow_diff_opts *opts, struct ptmod_error *err);

/* Runs @calls up to @place, and gives each frame there to @visit, the innermost first. */
PTMOD_API int ptmod_flow_place_stack(struct ptmod_calls *calls,
				     const struct ptmod_flow_place *place,
				     void (*visit)(void *arg, const struct ptmod_frame *frame),
				     void *arg, struct ptmod_error *err);

#endif
