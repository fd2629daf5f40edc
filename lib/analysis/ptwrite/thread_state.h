/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/*
 * State for each thread, for readers of PTWRITE data. Such state spans context switches, so it is
 * void if the thread may have run meanwhile on a CPU whose trace was lost.
 */
#ifndef PTMOD_ANALYSIS_PTWRITE_THREAD_STATE_H
#define PTMOD_ANALYSIS_PTWRITE_THREAD_STATE_H

#include <ptmod/decode.h>

#include "util/map.h"
#include "util/vec.h"

#define DATA_MAX_THREADS (1 << 18)

/* The start of a reader's own struct. */
struct data_thread {
	struct ptmod_context context; /* its latest */
	uint64_t tsc; /* of its latest step */
	uint64_t anonymous_gaps; /* as many as there had been by then */
	uint32_t index;
	bool off_cpu;
};

struct data_loss {
	uint64_t from, to; /* TSCs */
};

struct data_threads {
	const struct ptmod_trace *trace;
	size_t thread_size;
	VEC(struct data_thread *) all;
	struct map by_name;
	struct data_thread *latest;
	VEC(struct data_loss) losses; /* by start; each ends no sooner than those before it */
	bool knows_losses;
	uint64_t anonymous_gaps; /* gaps so far in which any thread may have run */
};

void data_threads_init(struct data_threads *threads, const struct ptmod_trace *trace,
		       size_t thread_size);
void data_threads_free(struct data_threads *threads);

/*
 * Finds or adds the thread of @step. Returns 1 if some of its flow may be missing right before
 * the step, which is so for any gap, 0 if not, or a negative errno.
 */
int data_threads_step(struct data_threads *threads, const struct ptmod_step *step,
		      struct data_thread **found, struct ptmod_error *err);

/* Returns @status, which is 0 or the errno of the handler of @what, with a sentence in @err. */
static inline int data_handler_error(int status, const char *what, struct ptmod_error *err)
{
	if (status == -ENOMEM)
		return error_nomem(err);
	return status ? error_set(err, status, "stopped by the handler of %s", what) : 0;
}

#endif
