/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/*
 * A slice is a smaller recording: a stretch of time, a process or a thread, with the code that ran
 * in it. It remembers its time, and whatever decodes it keeps to that.
 */
#ifndef PTMOD_SLICE_H
#define PTMOD_SLICE_H

#include <ptmod/decode.h>

struct ptmod_slice_opts {
	size_t size;
	int fd; /* written from start to end, so it may be a pipe */
	const char *name; /* of the output, for messages */
	/*
	 * Of its filters, only the time, @pid and @tid may be set. With one of the last two, nothing of
	 * another process is written.
	 */
	const struct ptmod_decode_opts *decode;
	uint32_t snapshot; /* the one that the time lies in, counting from 1; or 0 */
};

/* @trace must be a recording. What the user should know of the result is left as its warnings. */
PTMOD_API int ptmod_slice_write(struct ptmod_trace *trace, const struct ptmod_slice_opts *opts,
				struct ptmod_error *err);

#endif
