// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/* Opens the input of the packet listing: a trace file, or raw bytes from a file or a pipe. */
#include <ctype.h>
#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/out.h"
#include "packets/input.h"
#include "util/thread.h"

static char *scan_offset(const char *text, uint64_t *offset)
{
	char *end;

	errno = 0;
	*offset = strtoull(text, &end, 0);
	return isdigit((unsigned char)*text) && !errno ? end : NULL;
}

struct file_range file_range(const char *operand)
{
	struct file_range range = { .path = cli_need(strdup(operand)) };
	char *colon = strrchr(range.path, ':'), *end;

	if (!colon || !isdigit((unsigned char)colon[1]) || !access(operand, F_OK))
		return range;
	end = scan_offset(colon + 1, &range.from);
	if (end && *end == '-') {
		end = scan_offset(end + 1, &range.to);
		if (end && range.to <= range.from)
			cli_usage_error("the range in '%s' is empty; TO must be above FROM",
					operand);
	}
	if (!end || *end)
		cli_usage_error("'%s' is no file, and '%s' is no range such as 0x1000-0x2000",
				operand, colon + 1);
	*colon = '\0';
	return range;
}

static size_t read_some(const struct packet_input *source, void *to, size_t size)
{
	for (;;) {
		ssize_t done = read(source->fd, to, size);

		if (done >= 0)
			return done;
		if (errno == EAGAIN)
			poll(&(struct pollfd){ .fd = source->fd, .events = POLLIN }, 1, -1);
		else if (errno != EINTR)
			cli_fail("cannot read %s: %s", source->name, strerror(errno));
	}
}

static void read_head(struct packet_input *source)
{
	size_t done;

	do {
		done = read_some(source, source->head + source->head_size,
				 sizeof(source->head) - source->head_size);
		source->head_size += done;
	} while (done && source->head_size < sizeof(source->head));
	if (!source->head_size)
		cli_fail("%s is empty; record again, or name another file", source->name);
}

struct pipe_copy {
	const struct packet_input *source;
	int fd;
};

static void *copy_input(void *arg)
{
	const struct pipe_copy *copy = arg;
	size_t size = copy->source->head_size;
	char bytes[1 << 16];

	memcpy(bytes, copy->source->head, size);
	while (size && !write_all(copy->fd, bytes, size))
		size = read_some(copy->source, bytes, sizeof(bytes));
	close(copy->fd);
	return NULL;
}

/* A pipe cannot take its head back, so the library gets a new one as standard input. */
static void open_piped_trace(struct packet_input *source)
{
	struct pipe_copy copy = { .source = source };
	struct ptmod_error err;
	pthread_t thread;
	int ends[2];

	if (source->fd == STDIN_FILENO)
		source->fd = dup(STDIN_FILENO);
	if (source->fd < 0 || pipe(ends) || dup2(ends[0], STDIN_FILENO) < 0)
		cli_fail("cannot read %s: %s", source->name, strerror(errno));
	close(ends[0]);
	copy.fd = ends[1];
	if (thread_start(&thread, copy_input, &copy))
		cli_need(NULL);
	cli_check(ptmod_trace_open(&source->trace, "-", NULL, &err), &err);
	pthread_join(thread, NULL);
}

static void check_range(const struct packet_input *source, uint64_t size)
{
	if (source->from >= size)
		cli_fail("%s ends at %#" PRIx64 ", before the range; choose a lower FROM",
			 source->name, size);
}

/* The library tells what a file is, or why it is of no use. */
static void open_file(struct packet_input *source, bool needs_psb)
{
	struct ptmod_trace_opts opts = { .size = sizeof(opts), .without_psb = !needs_psb };
	struct ptmod_error err;

	cli_check(ptmod_trace_open(&source->trace, source->path, &opts, &err), &err);
	if (ptmod_trace_info(source->trace)->kind != PTMOD_TRACE_RAW || !source->seekable)
		return;
	check_range(source, ptmod_trace_info(source->trace)->file_bytes);
	source->position = lseek(source->fd, source->from, SEEK_SET);
	ptmod_trace_close(source->trace);
	source->trace = NULL;
}

void packet_input_open(struct packet_input *source, const char *operand, bool needs_psb)
{
	struct file_range range = file_range(operand);
	struct stat status;
	bool is_stdin;

	*source = (struct packet_input){ .path = range.path, .from = range.from, .to = range.to };
	is_stdin = !strcmp(source->path, "-");
	source->name = is_stdin ? "standard input" : source->path;
	if (is_stdin && isatty(STDIN_FILENO))
		cli_usage_error("standard input is a terminal; pipe a trace in, or name a file");
	source->fd = is_stdin ? STDIN_FILENO : open(source->path, O_RDONLY | O_CLOEXEC);
	if (source->fd < 0 || fstat(source->fd, &status) || S_ISDIR(status.st_mode)) {
		open_file(source, needs_psb);
		return;
	}
	source->seekable = S_ISREG(status.st_mode) && !lseek(source->fd, 0, SEEK_CUR);
	if (source->seekable) {
		source->file_size = status.st_size;
		open_file(source, needs_psb);
		return;
	}
	read_head(source);
	if (ptmod_trace_kind_of(source->head, source->head_size) != PTMOD_TRACE_RAW)
		open_piped_trace(source);
}

static bool is_readable(int fd)
{
	return poll(&(struct pollfd){ .fd = fd, .events = POLLIN }, 1, 0);
}

static size_t read_up_to(struct packet_input *source, void *to, size_t size, uint64_t limit)
{
	size = min_u64(size, limit - source->position);
	if (source->position < source->head_size) {
		size = min_u64(size, source->head_size - source->position);
		memcpy(to, source->head + source->position, size);
	} else if (size) {
		/* Show what there is before waiting for more. */
		if (!source->seekable && !is_readable(source->fd))
			out_flush();
		size = read_some(source, to, size);
		if (!size && source->position < source->file_size)
			cli_fail("%s shrank while it was read; list it once it is complete",
				 source->name);
	}
	source->position += size;
	return size;
}

int64_t packet_input_read(void *arg, void *to, size_t size, struct ptmod_error *err)
{
	struct packet_input *source = arg;

	(void)err;
	while (source->position < source->from) {
		if (!read_up_to(source, to, size, source->from))
			check_range(source, source->position);
	}
	return read_up_to(source, to, size, source->to ? source->to : UINT64_MAX);
}

void packet_input_close(struct packet_input *source)
{
	if (source->trace)
		ptmod_trace_close(source->trace);
	if (source->fd > STDIN_FILENO)
		close(source->fd);
	free(source->path);
}
