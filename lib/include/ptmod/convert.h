/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/*
 * A trace in the file formats of other PT decoders. Nothing is decoded. What the user should know
 * of the result is left as warnings of the trace.
 */
#ifndef PTMOD_CONVERT_H
#define PTMOD_CONVERT_H

#include <ptmod/trace.h>

struct ptmod_convert_opts {
	size_t size;
	int fd; /* written from start to end, so it may be a pipe */
	const char *name; /* of the output, for messages */

	/*
	 * Keep only the stretches of trace that match all of these. With @pid or @tid, nothing of
	 * another process is written; packets that are mixed with others' give -EINVAL.
	 */
	uint32_t stream_plus_one;
	int32_t pid, tid;
	uint64_t from_tsc, to_tsc; /* [from, to); to == 0 is the end */

	/*
	 * perf reads code from files. That which is not on this machine as it was traced, such as
	 * the vdso, is put in this directory, which is made if need be. NULL leaves it out.
	 */
	const char *code_directory;

	void (*progress)(void *arg, uint64_t done, uint64_t total);
	void *progress_arg;
};

/* Writes perf.data. */
PTMOD_API int ptmod_convert_to_perf(struct ptmod_trace *trace,
				    const struct ptmod_convert_opts *opts, struct ptmod_error *err);

/*
 * Writes raw Intel PT: the unbroken stretches of all streams, in the order in which they began.
 * An OVF packet stands where trace is missing.
 */
PTMOD_API int ptmod_convert_to_raw(struct ptmod_trace *trace, const struct ptmod_convert_opts *opts,
				   struct ptmod_error *err);

#endif
