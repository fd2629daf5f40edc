// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/* A ring of buffers. Without write-behind, only the first is ever touched. */
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <linux/magic.h>

#include "util/outbuf.h"
#include "util/system.h"

/*
 * A full buffer is written in this size, so that the page cache can take it in one piece. The
 * buffers are small enough together to stay in the CPU's cache until they are written.
 */
#define WRITE_SIZE ((size_t)256 << 10)
#define BUFFER_SIZE (WRITE_SIZE + OUTBUF_ROOM)
#define BUFFER_ALIGNMENT 4096
#define PIPE_SIZE (1 << 20)
#define PRINTF_MAX 1024

static char *buffer_at(const struct outbuf *out, uint64_t number)
{
	return out->buffers + number % OUTBUF_NR_BUFFERS * BUFFER_SIZE;
}

size_t outbuf_pending(const struct outbuf *out)
{
	return out->buffers ? out->at - buffer_at(out, out->queued) : 0;
}

uint64_t outbuf_size(const struct outbuf *out)
{
	return out->submitted + outbuf_pending(out);
}

static int write_now(const struct outbuf *out, const void *bytes, size_t size)
{
	if (out->preallocates && size == WRITE_SIZE)
		fallocate(out->fd, FALLOC_FL_KEEP_SIZE, lseek(out->fd, 0, SEEK_CUR), size);
	return write_all(out->fd, bytes, size);
}

static bool write_queued(void *arg, unsigned int worker)
{
	struct outbuf *out = arg;
	uint64_t number = out->written;
	size_t size = out->sizes[number % OUTBUF_NR_BUFFERS];
	int error;

	(void)worker;
	if (number == out->queued || out->thread_error)
		return false;
	thread_pool_unlock(&out->pool);
	error = write_now(out, buffer_at(out, number), size);
	thread_pool_lock(&out->pool);
	out->thread_error = error;
	out->written++;
	return true;
}

/* Gives the thread the current buffer, and waits until at most @backlog are unwritten. */
static void enqueue(struct outbuf *out, size_t size, unsigned int backlog)
{
	thread_pool_lock(&out->pool);
	out->sizes[out->queued++ % OUTBUF_NR_BUFFERS] = size;
	thread_pool_wake(&out->pool);
	while (!out->thread_error && out->queued - out->written > backlog)
		thread_pool_wait(&out->pool);
	out->error = out->thread_error;
	thread_pool_unlock(&out->pool);
}

/* Writes up to @limit bytes of the current buffer, and starts the next with the rest. */
static int submit(struct outbuf *out, size_t limit, unsigned int backlog)
{
	size_t pending = outbuf_pending(out), size = min_u64(pending, limit);
	char *current = buffer_at(out, out->queued), *next;

	if (!out->error && out->pool.nr_threads)
		enqueue(out, size, backlog);
	else if (!out->error)
		out->error = write_now(out, current, size);
	next = buffer_at(out, out->queued);
	memmove(next, current + size, pending - size);
	out->at = next + pending - size;
	out->end = next + BUFFER_SIZE;
	out->submitted += size;
	return out->error;
}

int outbuf_make_room(struct outbuf *out)
{
	if (out->buffers)
		return submit(out, WRITE_SIZE, OUTBUF_NR_BUFFERS - 1);
	out->buffers = aligned_alloc(BUFFER_ALIGNMENT, OUTBUF_NR_BUFFERS * BUFFER_SIZE);
	if (!out->buffers)
		return out->error = -ENOMEM;
	out->at = out->buffers;
	out->end = out->buffers + BUFFER_SIZE;
	return out->error;
}

int outbuf_flush(struct outbuf *out)
{
	return out->buffers ? submit(out, BUFFER_SIZE, 0) : out->error;
}

void outbuf_expect_bulk(struct outbuf *out, bool write_behind)
{
	struct statfs where;

	/* ext4 otherwise reserves space block by block, which is a third of the cost of a write. */
	out->preallocates = !fstatfs(out->fd, &where) && where.f_type == EXT4_SUPER_MAGIC &&
			    !(fcntl(out->fd, F_GETFL) & O_APPEND);
	fcntl(out->fd, F_SETPIPE_SZ, PIPE_SIZE);
	if (!write_behind)
		return;
	/* If no thread can be had, the caller's goes on writing. */
	thread_pool_init(&out->pool, write_queued, out);
	thread_pool_start(&out->pool, 1);
}

void outbuf_write(struct outbuf *out, const void *bytes, size_t size)
{
	if (out->dry_run || !size) {
		out->submitted += size;
	} else if (size > OUTBUF_ROOM) {
		/* A copy would cost more than the system call that it saves. */
		out->error = outbuf_flush(out) ?: write_now(out, bytes, size);
		out->submitted += size;
	} else if ((size_t)(out->end - out->at) >= size || !outbuf_make_room(out)) {
		out->at = mempcpy(out->at, bytes, size);
	}
}

void outbuf_zeros(struct outbuf *out, uint64_t size)
{
	static const uint8_t zeros[4096];

	for (uint64_t part; size && !out->error; size -= part) {
		part = out->dry_run ? size : min_u64(size, sizeof(zeros));
		outbuf_write(out, zeros, part);
	}
}

void outbuf_printf(struct outbuf *out, const char *format, ...)
{
	char text[PRINTF_MAX];
	va_list args;

	va_start(args, format);
	vsnprintf(text, sizeof(text), format, args);
	va_end(args);
	outbuf_string(out, text);
}

int outbuf_finish(struct outbuf *out, int status, struct ptmod_error *err)
{
	if (!status)
		outbuf_flush(out);
	thread_pool_stop(&out->pool);
	free(out->buffers);
	out->buffers = out->at = out->end = NULL;
	if (!out->error)
		return status;
	return error_set(err, out->error,
			 "cannot write %s%s: %s; free some space, or write elsewhere",
			 out->name ? "to " : "", out->name ?: "the output", strerror(-out->error));
}
