/* SPDX-License-Identifier: GPL-2.0 */
/* Hashes of what the library says about a trace's calls, to hold one way of working against another. */
#ifndef SELFTESTS_ANSWERS_H
#define SELFTESTS_ANSWERS_H

#include <ptmod/calls.h>

enum question {
	ASK_CALLS,
	ASK_FUNCTION, /* the calls of one */
	ASK_LONG_CALLS,
	ASK_PROFILE,
	ASK_THREADS,
	ASK_OBJECTS,
	ASK_CALLERS,
	ASK_LATENCY,
	ASK_CRASH,
	NR_QUESTIONS
};

extern const char *const question_names[NR_QUESTIONS];

struct asking {
	struct ptmod_trace *trace;
	struct ptmod_decode_opts decode;
	bool block_by_block; /* and from the start of the trace in every pass */
	bool with_index; /* one that is built in memory first */
	const char *function;
	uint64_t min_ns;
};

/* These end the program if the library fails. */
uint64_t answer(const struct asking *asking, enum question question);

/* The name of the function with the most calls but @rank, or NULL. Free it. */
char *busy_function(struct ptmod_trace *trace, size_t rank);

#endif
