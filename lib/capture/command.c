// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * The child is forked early, so that the driver and perf can be given its pid before it runs
 * anything. One thread at a time may call.
 */
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <ptmod/capture.h>

#include "capture/command.h"
#include "capture/host.h"
#include "uapi/ptmod.h"
#include "util/vec.h"

#define SWITCH_VARIABLE "PTMOD_SWITCH_FD"
#define DEFAULT_PATH "/usr/local/bin:/usr/bin:/bin"

/* 0, or the errno that exec would give. */
static int runnable(const char *path)
{
	struct stat file;

	if (stat(path, &file))
		return errno;
	if (S_ISDIR(file.st_mode))
		return EISDIR;
	return faccessat(AT_FDCWD, path, X_OK, AT_EACCESS) ? errno : 0;
}

static int search_path(struct command *command, const char *name)
{
	const char *list = getenv("PATH");
	int error = ENOENT;

	if (!list)
		list = DEFAULT_PATH;
	do {
		int length = (int)strcspn(list, ":"), found;

		snprintf(command->path, sizeof(command->path), "%.*s/%s", length ?: 1,
			 length ? list : ".", name);
		found = runnable(command->path);
		if (!found)
			return 0;
		if (found == EACCES && !access(command->path, F_OK))
			error = found;
		list += length;
	} while (*list++);
	return error;
}

int command_find(struct command *command, char *const *argv, struct ptmod_error *err)
{
	const char *name = argv[0] ? argv[0] : "";
	bool is_path = strchr(name, '/');
	int error;

	command->argv = argv;
	snprintf(command->path, sizeof(command->path), "%s", name);
	error = is_path ? runnable(name) : search_path(command, name);
	if (!error)
		return 0;
	if (error != ENOENT)
		return error_set(err, -error, "cannot run %s: %s; name an executable file", name,
				 strerror(error));
	if (!is_path && !runnable(name))
		return error_set(err, -error, "%s: command not found; write ./%s for the one here",
				 name, name);
	return error_set(err, -error, "%s: command not found; check its spelling%s", name,
			 is_path ? "" : " and PATH");
}

/* Puts a switch in the place of the control file, which the command must not have. */
static int swap_in_switch(int control_fd)
{
	int fd = ioctl(control_fd, PTMOD_IOC_OPEN_SWITCH, 0);

	return fd < 0 ? fd : dup2(fd, control_fd);
}

/* The parent may have threads, so only what is safe in a signal handler is called here. */
static void run_child(const struct command *command, int channel, char *const *environment)
{
	ssize_t got;
	int error;
	char go;

	do
		got = read(channel, &go, 1);
	while (got < 0 && errno == EINTR);
	if (got != 1)
		_exit(127);
	if ((command->control_fd < 0 || swap_in_switch(command->control_fd) >= 0) &&
	    (!command->stdout_taken || dup2(STDERR_FILENO, STDOUT_FILENO) >= 0))
		execvpe(command->path, command->argv, environment);
	error = errno;
	send(channel, &error, sizeof(error), MSG_NOSIGNAL);
	_exit(127);
}

/* The caller's environment, with @setting, which may be NULL, as the only switch. */
static char **make_environment(char *setting)
{
	VEC(char *) list = { 0 };
	int status = setting ? vec_push(&list, setting) : 0;

	for (char **at = environ; at && *at && !status; at++) {
		if (strncmp(*at, SWITCH_VARIABLE "=", sizeof(SWITCH_VARIABLE)) != 0)
			status = vec_push(&list, *at);
	}
	if (status || vec_push(&list, NULL))
		vec_free(&list);
	return list.at;
}

static int explain_start(const struct command *command, int error, struct ptmod_error *err)
{
	return error_set(err, -error, "cannot run %s: %s%s", command->argv[0], strerror(error),
			 error == ENOENT ? "; its interpreter or dynamic loader is missing" : "");
}

int command_fork(struct command *command, struct ptmod_error *err)
{
	char setting[sizeof(SWITCH_VARIABLE) + 16];
	char **environment;
	int ends[2], error;
	pid_t pid;

	snprintf(setting, sizeof(setting), SWITCH_VARIABLE "=%d", command->control_fd);
	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends))
		return explain_start(command, errno, err);
	environment = make_environment(command->control_fd < 0 ? NULL : setting);
	pid = environment ? fork() : -1;
	error = errno;
	if (!pid) {
		close(ends[0]);
		run_child(command, ends[1], environment);
	}
	free((void *)environment);
	close(ends[1]);
	if (pid < 0) {
		close(ends[0]);
		return explain_start(command, error, err);
	}
	command->pid = pid;
	command->channel = ends[0];
	command->pidfd = (int)syscall(SYS_pidfd_open, pid, 0);
	return command->pidfd < 0 ? explain_start(command, errno, err) : 0;
}

int command_release(struct command *command, struct ptmod_error *err)
{
	int error = 0;

	if (send(command->channel, "", 1, MSG_NOSIGNAL) != 1)
		return explain_start(command, ESRCH, err);
	while (read(command->channel, &error, sizeof(error)) < 0 && errno == EINTR)
		continue;
	if (error)
		return explain_start(command, error, err);
	close(command->channel);
	command->channel = -1;
	return 0;
}

bool command_reap(struct command *command)
{
	/* If the caller ignores SIGCHLD or has reaped the child, the status is gone. */
	if (!command->reaped && waitpid(command->pid, &command->status, WNOHANG))
		/* Publishes @status; pairs with the load in ptmod_capture_get_status(). */
		__atomic_store_n(&command->reaped, true, __ATOMIC_RELEASE);
	return command->reaped;
}

void command_close(struct command *command)
{
	if (!command->pid)
		return;
	if (command->channel >= 0) {
		shutdown(command->channel, SHUT_RDWR);
		close(command->channel);
		while (!command->reaped && waitpid(command->pid, NULL, 0) < 0 && errno == EINTR)
			continue;
	}
	close_fd(&command->pidfd);
	command->pid = 0;
}

int ptmod_switch_find(void)
{
	const char *text = getenv(SWITCH_VARIABLE);
	char *end;
	long fd;

	if (!text)
		return -ENOENT;
	fd = strtol(text, &end, 10);
	if (end == text || *end || fd < 0 || fd > INT_MAX || fcntl((int)fd, F_GETFD) < 0)
		return -ENOENT;
	return (int)fd;
}

int ptmod_switch_on(int handle)
{
	return handle >= 0 && ioctl(handle, PTMOD_IOC_THREAD_ON, 0) ? -errno : 0;
}

int ptmod_switch_off(int handle)
{
	return handle >= 0 && ioctl(handle, PTMOD_IOC_THREAD_OFF, 0) ? -errno : 0;
}
