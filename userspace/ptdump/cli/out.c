// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/* The output buffers. Once one has filled, a thread writes it while the next is being filled. */
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <linux/magic.h>

#include "cli/out.h"

/*
 * Each write but the last is of this size, so that the page cache can take it in one piece. The
 * buffers are small enough together to stay in the CPU's cache until they are written.
 */
#define WRITE_SIZE (256 * 1024)
#define BUFFER_SIZE (WRITE_SIZE + OUT_RESERVE_MAX)
#define PIPE_SIZE (1024 * 1024)
#define NR_BUFFERS 4
/* Output this short is over before a thread would pay. */
#define LONG_OUTPUT_WRITES 4
#define THREAD_STACK_SIZE (256 * 1024)

static char buffers[NR_BUFFERS][BUFFER_SIZE] __attribute__((aligned(4096)));

struct out_window out_window = { buffers[0], buffers[0] + BUFFER_SIZE };

static struct {
	int fd;
	const char *path; /* as the user gave it, or NULL for stdout */
	char *target, *temporary;
	bool started, terminal, threaded, one_thread, outlasts_reader;
	bool allocates; /* the file's blocks, ahead of each write */
	unsigned int nr_writes;

	pthread_mutex_t lock;
	pthread_cond_t changed;
	size_t sizes[NR_BUFFERS];
	uint64_t queued, written; /* buffers */
	int error;
} out = {
	.fd = STDOUT_FILENO,
	.lock = PTHREAD_MUTEX_INITIALIZER,
	.changed = PTHREAD_COND_INITIALIZER,
};

static struct {
	struct out_window saved; /* its end is NULL unless output is being captured */
	bool overflowed;
	char bytes[2 * OUT_RESERVE_MAX];
} capture;

static void remove_temporary(int signal_number)
{
	if (out.temporary)
		unlink(out.temporary);
	if (signal_number)
		raise(signal_number);
}

static __noreturn void fail_to_write(int error)
{
	if (error == EPIPE)
		_exit(EXIT_DONE);
	remove_temporary(0);
	cli_warn("cannot write to %s: %s; %s", out.path ? out.path : "standard output",
		 strerror(error),
		 error == ENOSPC || error == EDQUOT ? "free some space, or write elsewhere" :
						      "choose another place for the output");
	_exit(EXIT_FAILED);
}

static void do_nothing(int signal_number)
{
	(void)signal_number;
}

static void start(void)
{
	/* Unlike an ignored signal, a caught one is not passed on to a command that we run. */
	struct sigaction action = { .sa_handler = do_nothing, .sa_flags = SA_RESTART };

	if (out.started)
		return;
	out.started = true;
	out.terminal = isatty(out.fd);
	sigaction(SIGPIPE, &action, NULL);
	sigaction(SIGXFSZ, &action, NULL);
	if (out.terminal)
		progress_clear();
}

static int write_all(const char *bytes, size_t size)
{
	if (out.allocates && size == WRITE_SIZE)
		fallocate(out.fd, FALLOC_FL_KEEP_SIZE, lseek(out.fd, 0, SEEK_CUR), size);
	while (size) {
		ssize_t done = write(out.fd, bytes, size);

		if (done < 0 && errno == EAGAIN)
			poll(&(struct pollfd){ .fd = out.fd, .events = POLLOUT }, 1, -1);
		else if (done < 0 && errno != EINTR)
			return errno == EPIPE && out.outlasts_reader ? 0 : errno;
		if (done > 0) {
			bytes += done;
			size -= done;
		}
	}
	return 0;
}

static void *write_queued(void *unused)
{
	pthread_mutex_lock(&out.lock);
	while (!out.error) {
		size_t index = out.written % NR_BUFFERS;
		int error;

		if (out.written == out.queued) {
			pthread_cond_wait(&out.changed, &out.lock);
			continue;
		}
		pthread_mutex_unlock(&out.lock);
		error = write_all(buffers[index], out.sizes[index]);
		pthread_mutex_lock(&out.lock);
		out.error = error;
		out.written++;
		pthread_cond_signal(&out.changed);
	}
	pthread_mutex_unlock(&out.lock);
	return unused;
}

static void start_thread(void)
{
	pthread_attr_t attributes;
	pthread_t thread;

	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, THREAD_STACK_SIZE);
	pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
	out.threaded = !pthread_create(&thread, &attributes, write_queued, NULL);
	pthread_attr_destroy(&attributes);
}

static void prepare_for_long_output(void)
{
	struct statfs where;

	/* ext4 otherwise reserves space block by block, which is a third of the cost of a write. */
	out.allocates = !fstatfs(out.fd, &where) && where.f_type == EXT4_SUPER_MAGIC &&
			!(fcntl(out.fd, F_GETFL) & O_APPEND);
	fcntl(out.fd, F_SETPIPE_SZ, PIPE_SIZE);
	if (!out.one_thread)
		start_thread();
}

/* Gives the thread a buffer, and waits until at most @backlog are unwritten. */
static int enqueue(size_t index, size_t size, unsigned int backlog)
{
	int error;

	pthread_mutex_lock(&out.lock);
	out.sizes[index] = size;
	out.queued++;
	pthread_cond_signal(&out.changed);
	while (!out.error && out.queued - out.written > backlog)
		pthread_cond_wait(&out.changed, &out.lock);
	error = out.error;
	pthread_mutex_unlock(&out.lock);
	return error;
}

/* Writes up to @limit bytes of the current buffer, and starts the next with the rest. */
static int submit(size_t limit, unsigned int backlog)
{
	size_t index = out.queued % NR_BUFFERS;
	size_t used = out_window.at - buffers[index], size = used < limit ? used : limit;
	char *next;
	int error;

	if (size)
		start();
	error = out.threaded ? enqueue(index, size, backlog) : write_all(buffers[index], size);
	if (error)
		used = size;
	next = buffers[out.queued % NR_BUFFERS];
	memmove(next, buffers[index] + size, used - size);
	out_window = (struct out_window){ next + used - size, next + BUFFER_SIZE };
	return error;
}

void out_make_room(void)
{
	int error;

	if (capture.saved.end) {
		capture.overflowed = true;
		out_window.at = capture.bytes;
		return;
	}
	if (out.nr_writes < LONG_OUTPUT_WRITES && ++out.nr_writes == LONG_OUTPUT_WRITES)
		prepare_for_long_output();
	error = submit(WRITE_SIZE, NR_BUFFERS - 1);
	if (error)
		fail_to_write(error);
}

void out_flush(void)
{
	int error = submit(BUFFER_SIZE, 0);

	if (error)
		fail_to_write(error);
}

void out_use_one_thread(void)
{
	out.one_thread = true;
}

void out_outlast_reader(void)
{
	out.outlasts_reader = true;
}

void out_begin_capture(void)
{
	capture.saved = out_window;
	capture.overflowed = false;
	out_window = (struct out_window){ capture.bytes, capture.bytes + sizeof(capture.bytes) };
}

const char *out_end_capture(size_t *size)
{
	*size = out_window.at - capture.bytes;
	out_window = capture.saved;
	capture.saved.end = NULL;
	return capture.overflowed || *size > OUT_RESERVE_MAX ? NULL : capture.bytes;
}

int out_fd(void)
{
	out_flush();
	start();
	return out.fd;
}

int out_binary_fd(void)
{
	if (isatty(out.fd))
		cli_usage_error("this format is not for a terminal; name a file with -o");
	return out_fd();
}

void out_check(int status, const struct ptmod_error *err)
{
	if (status == -EPIPE)
		fail_to_write(EPIPE);
	cli_check(status, err);
}

bool out_reached_terminal(void)
{
	return out.terminal;
}

static int open_temporary(const char *path, const struct stat *old)
{
	static const int signals[] = { SIGINT, SIGTERM, SIGHUP };
	struct sigaction action = { .sa_handler = remove_temporary, .sa_flags = SA_RESETHAND };
	char *name;
	int fd;

	out.target = cli_need(old ? realpath(path, NULL) : strdup(path));
	if (asprintf(&name, "%s.%d.tmp", out.target, getpid()) < 0)
		cli_need(NULL);
	fd = open(name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, old ? old->st_mode & 0777 : 0666);
	if (fd < 0) {
		free(name);
		return fd;
	}
	out.temporary = name;
	for (size_t i = 0; i < ARRAY_SIZE(signals); i++) {
		struct sigaction before;

		if (!sigaction(signals[i], NULL, &before) && before.sa_handler == SIG_DFL)
			sigaction(signals[i], &action, NULL);
	}
	return fd;
}

void out_redirect(const char *path)
{
	struct stat old;
	bool exists;

	if (!path || !strcmp(path, "-") || !strcmp(path, "/dev/stdout"))
		return;
	out.path = path;
	exists = !stat(path, &old);
	if (exists && access(path, W_OK))
		fail_to_write(errno);
	out.fd = -1;
	if (!exists || (S_ISREG(old.st_mode) && old.st_nlink))
		out.fd = open_temporary(path, exists ? &old : NULL);
	/* A device, a pipe, or a file in a directory that we may not add to. */
	if (out.fd < 0 && exists)
		out.fd = open(path, O_WRONLY | O_TRUNC | O_CLOEXEC);
	if (out.fd < 0)
		fail_to_write(errno);
}

void out_close(void)
{
	out_flush();
	if (fflush(stdout) || ferror(stdout))
		fail_to_write(errno ? errno : EIO);
	if (out.fd == STDOUT_FILENO)
		return;
	if (close(out.fd) || (out.temporary && rename(out.temporary, out.target)))
		fail_to_write(errno);
	out.fd = STDOUT_FILENO;
	out.temporary = NULL;
}

void out_abandon(void)
{
	if (capture.saved.end)
		out_window = capture.saved;
	if (out.temporary)
		remove_temporary(0);
	else
		submit(BUFFER_SIZE, 0);
	out.temporary = NULL;
}

void out_bytes(const void *bytes, size_t size)
{
	const char *from = bytes;

	while (size) {
		size_t part = size < OUT_RESERVE_MAX ? size : OUT_RESERVE_MAX;

		out_commit(mempcpy(out_reserve(part), from, part));
		from += part;
		size -= part;
	}
}

size_t out_printf(const char *format, ...)
{
	char *to = out_reserve(OUT_RESERVE_MAX);
	va_list args;
	int size;

	va_start(args, format);
	size = vsnprintf(to, OUT_RESERVE_MAX, format, args);
	va_end(args);
	if (size < 0)
		return 0;
	if (size >= OUT_RESERVE_MAX)
		size = OUT_RESERVE_MAX - 1;
	out_commit(to + size);
	return size;
}

size_t out_text_bytes(const char *text, size_t size)
{
	size_t written = 0;

	while (size) {
		size_t part = text_cut(text, size, OUT_RESERVE_MAX / TEXT_ESCAPED_MAX(1));
		char *to = out_reserve(TEXT_ESCAPED_MAX(part));

		out_commit(text_escape(to, text, part));
		written += out_window.at - to;
		text += part;
		size -= part;
	}
	return written;
}

size_t out_text(const char *text)
{
	return out_text_bytes(text, strlen(text));
}

void out_csv_field(const char *text)
{
	if (!strpbrk(text, ",\"")) {
		out_text(text);
		return;
	}
	out_char('"');
	while (*text) {
		size_t length = strcspn(text, "\"");

		out_text_bytes(text, length);
		text += length;
		if (*text) {
			out_str("\"\"");
			text++;
		}
	}
	out_char('"');
}

void out_spaces(size_t count)
{
	while (count) {
		size_t part = count < OUT_RESERVE_MAX ? count : OUT_RESERVE_MAX;

		memset(out_reserve(part), ' ', part);
		out_window.at += part;
		count -= part;
	}
}
