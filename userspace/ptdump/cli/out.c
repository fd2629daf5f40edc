// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/* Where results go, and what happens if they cannot: -o, closed pipes and full disks. */
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/out.h"

/* Output of fewer full buffers is over before a thread would pay. */
#define BULK_AFTER_BUFFERS 4

struct outbuf out_buffer = { .fd = STDOUT_FILENO };

static struct {
	const char *path; /* as the user gave it, or NULL for stdout */
	char *target, *temporary;
	bool started, terminal, one_thread, outlasts_reader;
	uint64_t nr_full_buffers;
} out;

/* While it is active, out_buffer's @at and @end point into @bytes, and the real ones are here. */
static struct {
	char *at, *end;
	bool active, overflowed;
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
	out.terminal = isatty(out_buffer.fd);
	sigaction(SIGPIPE, &action, NULL);
	sigaction(SIGXFSZ, &action, NULL);
	if (out.terminal)
		progress_clear();
}

static void check_write(int error)
{
	if (error == -ENOMEM)
		cli_need(NULL);
	if (error && !(error == -EPIPE && out.outlasts_reader))
		fail_to_write(-error);
}

void out_make_room(void)
{
	if (capture.active) {
		capture.overflowed = true;
		out_buffer.at = capture.bytes;
		return;
	}
	if (outbuf_pending(&out_buffer)) {
		start();
		if (++out.nr_full_buffers == BULK_AFTER_BUFFERS)
			outbuf_expect_bulk(&out_buffer, !out.one_thread);
	}
	check_write(outbuf_make_room(&out_buffer));
}

static int flush(void)
{
	if (outbuf_pending(&out_buffer))
		start();
	return outbuf_flush(&out_buffer);
}

void out_flush(void)
{
	check_write(flush());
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
	capture.at = out_buffer.at;
	capture.end = out_buffer.end;
	capture.active = true;
	capture.overflowed = false;
	out_buffer.at = capture.bytes;
	out_buffer.end = capture.bytes + sizeof(capture.bytes);
}

const char *out_end_capture(size_t *size)
{
	*size = out_buffer.at - capture.bytes;
	out_buffer.at = capture.at;
	out_buffer.end = capture.end;
	capture.active = false;
	return capture.overflowed || *size > OUT_RESERVE_MAX ? NULL : capture.bytes;
}

int out_fd(void)
{
	out_flush();
	start();
	return out_buffer.fd;
}

int out_binary_fd(void)
{
	if (isatty(out_buffer.fd))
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
	name = cli_format("%s.%d.tmp", out.target, getpid());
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
	out_buffer.fd = -1;
	if (!exists || (S_ISREG(old.st_mode) && old.st_nlink))
		out_buffer.fd = open_temporary(path, exists ? &old : NULL);
	/* A device, a pipe, or a file in a directory that we may not add to. */
	if (out_buffer.fd < 0 && exists)
		out_buffer.fd = open(path, O_WRONLY | O_TRUNC | O_CLOEXEC);
	if (out_buffer.fd < 0)
		fail_to_write(errno);
}

void out_close(void)
{
	out_flush();
	if (fflush(stdout) || ferror(stdout))
		fail_to_write(errno ? errno : EIO);
	if (out_buffer.fd == STDOUT_FILENO)
		return;
	if (close(out_buffer.fd) || (out.temporary && rename(out.temporary, out.target)))
		fail_to_write(errno);
	out_buffer.fd = STDOUT_FILENO;
	out.temporary = NULL;
}

void out_abandon(void)
{
	if (capture.active)
		out_end_capture(&(size_t){ 0 });
	if (out.temporary)
		remove_temporary(0);
	else
		flush();
	out.temporary = NULL;
}
