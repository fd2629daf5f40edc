/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/*
 * The one buffered writer. The first error sticks and later output is dropped, so a caller checks
 * once, at the end. Zero it and set @fd. Only one thread may call it.
 */
#ifndef PTMOD_UTIL_OUTBUF_H
#define PTMOD_UTIL_OUTBUF_H

#include "util/thread_pool.h"

/* After outbuf_make_room(), more than this many bytes are free at @at. */
#define OUTBUF_ROOM 65536
#define OUTBUF_NR_BUFFERS 4

struct outbuf {
	char *at, *end; /* the free part of the buffer; a caller may fill it and advance @at */
	int fd;
	const char *name; /* for the error message, or NULL */
	bool dry_run; /* only count the bytes */
	int error; /* a negative errno */

	char *buffers;
	uint64_t submitted; /* bytes that are no longer in the current buffer */
	bool preallocates;

	/* For write-behind. The pool's lock guards the fields below it. */
	struct thread_pool pool;
	uint64_t queued, written; /* buffers; the thread owns those between the two */
	size_t sizes[OUTBUF_NR_BUFFERS];
	int thread_error;
};

void outbuf_write(struct outbuf *out, const void *bytes, size_t size);
void outbuf_zeros(struct outbuf *out, uint64_t size);

/* Cuts the text at 1 KiB. */
__printf(2, 3) void outbuf_printf(struct outbuf *out, const char *format, ...);

static inline void outbuf_string(struct outbuf *out, const char *string)
{
	outbuf_write(out, string, strlen(string));
}

/* How many bytes it has been given, and how many of those are still in the current buffer. */
uint64_t outbuf_size(const struct outbuf *out);
size_t outbuf_pending(const struct outbuf *out);

/* Both return @error. There is room even after an error, unless that was a lack of memory. */
int outbuf_make_room(struct outbuf *out);
int outbuf_flush(struct outbuf *out);

/*
 * Tunes the pipe or file for much output. With @write_behind, a thread writes each buffer while
 * the next is being filled, and @out must no longer move. Call it at most once.
 */
void outbuf_expect_bulk(struct outbuf *out, bool write_behind);

/*
 * Flushes unless @status is an error, and frees the buffers; @fd stays open. Returns the write
 * error if there was one, as it may have caused @status, and else @status.
 */
int outbuf_finish(struct outbuf *out, int status, struct ptmod_error *err);

#endif
