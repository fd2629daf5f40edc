// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/* Where results go, and what happens if they cannot: -o, closed pipes and full disks. */
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/out.h"
#include "cli/recorder.h"

/* Output of fewer full buffers is over before a thread would pay. */
#define BULK_AFTER_BUFFERS 4

struct outbuf out_buffer = { .fd = STDOUT_FILENO };
_Thread_local struct outbuf *out_target = &out_buffer;
static _Thread_local struct out_memory *diversion;

static struct {
	const char *path; /* as the user gave it, or NULL for stdout */
	char *target, *temporary;
	enum file_kind kind; /* of the results */
	bool started, terminal, one_thread, outlasts_reader;
	uint64_t nr_full_buffers;
} out;

/* While it is active, out_buffer's @at and @end point into @bytes, and the real ones are here. */
static struct {
	char *at, *end;
	bool active, overflowed;
	char bytes[2 * OUT_RESERVE_MAX];
} capture;

void out_remove_temporary(void)
{
	if (out.temporary)
		unlink(out.temporary);
}

static void die_of_signal(int signal_number)
{
	out_remove_temporary();
	raise(signal_number);
}

static __noreturn void fail_to_write(int error)
{
	if (error == EPIPE)
		_exit(EXIT_DONE);
	out_remove_temporary();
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

static void grow_diversion(void)
{
	if (vec_reserve(&diversion->bytes, (size_t)OUT_RESERVE_MAX + 1))
		cli_need(NULL);
	out_target->at = diversion->bytes.at + diversion->bytes.len;
	out_target->end = diversion->bytes.at + diversion->bytes.cap;
}

void out_divert(struct out_memory *memory)
{
	if (diversion)
		diversion->bytes.len = out_target->at - diversion->bytes.at;
	diversion = memory;
	out_target = memory ? &memory->free_part : &out_buffer;
	if (memory) {
		memory->bytes.len = 0;
		grow_diversion();
	}
}

void out_write_memory(const struct out_memory *memory)
{
	start();
	outbuf_write(&out_buffer, memory->bytes.at, memory->bytes.len);
	check_write(out_buffer.error);
}

void out_make_room(void)
{
	if (diversion) {
		diversion->bytes.len = out_target->at - diversion->bytes.at;
		grow_diversion();
		return;
	}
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
	struct sigaction action = { .sa_handler = die_of_signal, .sa_flags = SA_RESETHAND };
	mode_t mode = (old ? old->st_mode : 0666) & out_guard_mode();
	uint32_t uid = 0, gid = 0;
	char *name;
	int fd;

	out.target = cli_need(old ? realpath(path, NULL) : strdup(path));
	name = cli_format("%s.%d.tmp", out.target, getpid());
	fd = open(name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
	if (fd < 0) {
		free(name);
		return fd;
	}
	out.temporary = name;
	/* As with a recording: the user of sudo could otherwise not read it. */
	recorder_choose_owner(&uid, &gid);
	if (uid && !(mode & S_IROTH))
		(void)!fchown(fd, uid, gid);
	for (size_t i = 0; i < ARRAY_SIZE(signals); i++) {
		struct sigaction before;

		if (!sigaction(signals[i], NULL, &before) && before.sa_handler == SIG_DFL)
			sigaction(signals[i], &action, NULL);
	}
	return fd;
}

/* A device, a pipe, or a file in a directory that we may not add to. */
static int open_in_place(const char *path, const struct stat *old)
{
	mode_t mode = old->st_mode & out_guard_mode();

	if (S_ISREG(old->st_mode) && mode != (old->st_mode & 0777) && chmod(path, mode))
		cli_fail("others could read %s, and its mode cannot be changed; write elsewhere",
			 path);
	return open(path, O_WRONLY | O_TRUNC | O_CLOEXEC);
}

void out_set_kind(enum file_kind kind)
{
	out.kind = kind;
}

void out_redirect(const char *option, const char *path)
{
	struct stat old;
	bool exists;

	if (path && !strcmp(path, "/dev/stdout"))
		path = NULL;
	out_guard_check(option, path, out.kind);
	if (!path || !strcmp(path, "-"))
		return;
	out.path = path;
	exists = !stat(path, &old);
	if (exists && access(path, W_OK))
		fail_to_write(errno);
	out_buffer.fd = -1;
	if (!exists || (S_ISREG(old.st_mode) && old.st_nlink))
		out_buffer.fd = open_temporary(path, exists ? &old : NULL);
	if (out_buffer.fd < 0 && exists)
		out_buffer.fd = open_in_place(path, &old);
	if (out_buffer.fd < 0)
		fail_to_write(errno);
}

/* Nothing tells an earlier export from the only copy of a trace, but in perf's format. */
static int replace_target(void)
{
	enum file_kind kind = file_kind_of(out.target);
	char *old = cli_format("%s.old", out.target);
	int ret = kind == FILE_RAW_TRACE || kind == FILE_RECORDING ? rename(out.target, old) : 0;

	free(old);
	return ret ?: rename(out.temporary, out.target);
}

void out_close(void)
{
	out_flush();
	if (fflush(stdout) || ferror(stdout))
		fail_to_write(errno ? errno : EIO);
	if (out_buffer.fd == STDOUT_FILENO)
		return;
	if (close(out_buffer.fd) || (out.temporary && replace_target()))
		fail_to_write(errno);
	out_buffer.fd = STDOUT_FILENO;
	out.temporary = NULL;
}

void out_abandon(void)
{
	if (capture.active)
		out_end_capture(&(size_t){ 0 });
	if (out.temporary)
		out_remove_temporary();
	else
		flush();
	out.temporary = NULL;
}
