/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/*
 * Counting executions while the program runs. Each CPU's reader fills buffers, and a pool of
 * workers takes the full ones and hands them back. With no buffer free the reader waits, and its
 * ring fills as under any slow reader.
 */
#ifndef PTMOD_LIVE_H
#define PTMOD_LIVE_H

#include <ptmod/capture.h>
#include <ptmod/decode.h>

struct ptmod_live_opts {
	size_t size;
	uint64_t buffer_size; /* 1 MiB by default */
	uint32_t buffers; /* for each CPU; 4 by default */
	const struct ptmod_decode_opts *decode; /* the workers, the engine and filters */
	/*
	 * If set, nothing is counted: one thread decodes, and hands each step of the flow to this,
	 * as for ptmod_mem_step() or ptmod_messages_step(). Each traced thread's steps keep their
	 * order; those of different CPUs take turns by the buffer. @step is NULL at each pause
	 * and at the end. After that the trace may change, so be done with it, on all threads,
	 * before you return. A negative errno, with a message in @err, ends the capture.
	 */
	int (*step)(void *arg, const struct ptmod_step *step, struct ptmod_error *err);
	void *step_arg;
};

/* All that has been decoded so far. It lasts until the callback that gets it returns. */
struct ptmod_live_result {
	struct ptmod_trace *trace; /* for names and lines; it holds no packets */
	const struct ptmod_count *counts; /* sorted by address and mapping */
	size_t nr_counts;
	const struct ptmod_totals *totals; /* with each worker's share */
	uint64_t buffers_filled;
	uint64_t waits, wait_ns; /* of the readers, for a free buffer */
};

struct ptmod_live;

/*
 * Opens a capture that feeds the workers, and its file too unless PTMOD_CAPTURE_NO_OUTPUT is set.
 * It is for user mode: the kernel and guests are refused. So is a flight recorder with @opts->step.
 */
PTMOD_API int ptmod_live_open(struct ptmod_live **live, const struct ptmod_capture_opts *capture,
			      const struct ptmod_live_opts *opts, struct ptmod_error *err);

/* To start, stop and wait with. ptmod_live_close() closes it. */
PTMOD_API struct ptmod_capture *ptmod_live_capture(struct ptmod_live *live);

/* To open readers of the steps with, before the start. Later, use it only in callbacks. */
PTMOD_API struct ptmod_trace *ptmod_live_trace(struct ptmod_live *live);

/* Finishes the capture, and returns once all its trace is decoded. */
PTMOD_API int ptmod_live_finish(struct ptmod_live *live, struct ptmod_error *err);

/* Calls @use, at any time. The workers pause meanwhile. */
PTMOD_API int ptmod_live_read(struct ptmod_live *live,
			      void (*use)(void *arg, const struct ptmod_live_result *result),
			      void *arg, struct ptmod_error *err);

PTMOD_API void ptmod_live_close(struct ptmod_live *live);

#endif
