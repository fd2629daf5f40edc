// SPDX-License-Identifier: GPL-2.0
/*
 * Runs a command as record --mem does, but with no trace and with NOPs for the PTWRITEs. So what
 * the copies do to a program can be tested at full speed, on any x86-64 CPU. With RELEASE_AFTER in
 * the environment, the recording ends once that many records of copies have been made.
 */
#include <err.h>
#include <poll.h>
#include <stdio.h>
#include <sys/eventfd.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "capture/relocate/relocator.h"
#include "util/vec.h"

static unsigned long nr_records, release_after;
static int release_fd;

static void replace(uint8_t *code, size_t size, const char *ptwrite, const char *nop, size_t length)
{
	uint8_t *end = code + size;

	while ((code = memmem(code, end - code, ptwrite, length)))
		code = mempcpy(code, nop, length);
}

/* The library's writes to the process come here. Each NOP takes over the operand. */
ssize_t pwrite(int fd, const void *buf, size_t n, off_t offset)
{
	uint8_t *code = memcpy(malloc(n), buf, n);
	ssize_t result;

	replace(code, n, "\x36\xf3\x49\x0f\xae", "\x36\x66\x49\x0f\x1f", 5);
	replace(code, n, "\xf3\x48\x0f\xae", "\x66\x48\x0f\x1f", 4);
	result = syscall(SYS_pwrite64, fd, code, n, offset);
	free(code);
	return result;
}

static int count(void *state, const struct sideband *record, struct ptmod_error *err)
{
	(void)state;
	(void)err;
	if (record->type == SIDEBAND_RELOCATED && ++nr_records == release_after)
		eventfd_write(release_fd, 1);
	return 0;
}

static void tell_problem(void *arg, int32_t pid, const char *problem)
{
	(void)arg;
	(void)pid;
	warnx("released: %s", problem);
}

static void fail(void *arg, const struct ptmod_error *err)
{
	(void)arg;
	errx(125, "%s", err->message);
}

int main(int argc, char **argv)
{
	static const struct consumer_ops ops = { .sideband = count };
	struct consumers consumers = { { { &ops, NULL } }, 1 };
	struct command command = { .control_fd = -1 };
	struct relocator_opts opts = { &command, &consumers, true, tell_problem, fail, NULL };
	struct relocator *relocator = NULL;
	struct ptmod_error err;
	struct pollfd fds[2];

	if (argc < 2)
		errx(2, "usage: relocate_tool COMMAND [ARG...]");
	release_after = strtoul(getenv("RELEASE_AFTER") ?: "0", NULL, 10);
	release_fd = eventfd(0, EFD_CLOEXEC);
	if (command_find(&command, argv + 1, &err) || command_fork(&command, &err) ||
	    relocator_start(&relocator, &opts, &err) || command_release(&command, &err))
		errx(125, "%s", err.message);
	fds[0] = (struct pollfd){ command.pidfd, POLLIN, 0 };
	fds[1] = (struct pollfd){ release_fd, POLLIN, 0 };
	poll(fds, 2, -1);
	relocator_stop(&relocator);
	poll(fds, 1, -1);
	command_reap(&command);
	if (nr_records < max_u64(release_after, 2))
		warnx("only %lu records of copies were made", nr_records);
	return WIFEXITED(command.status) ? WEXITSTATUS(command.status) :
					   128 + WTERMSIG(command.status);
}
