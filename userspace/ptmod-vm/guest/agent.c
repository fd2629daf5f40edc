// SPDX-License-Identifier: GPL-2.0
/* The machine's first process: waits to be resumed, then runs a command and relays its streams. */
#include <err.h>
#include <fcntl.h>
#include <linux/random.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/syscall.h>
#include <sys/timerfd.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "../protocol.h"

#define JOB "/run/ptmod/job/"

#define BUFFER_SIZE 65536
#define INPUT_POLL_US 20000
#define NS_PER_S 1000000000

static char *host_buffer(void)
{
	char *buffer = mmap(NULL, BUFFER_SIZE, PROT_READ | PROT_WRITE,
			    MAP_PRIVATE | MAP_ANONYMOUS | MAP_LOCKED, -1, 0);

	if (buffer == MAP_FAILED)
		err(1, "mmap");
	return buffer;
}

/* Runs in a second thread, whose two IDs differ. */
static void *identify(void *current_task)
{
	struct host_identity identity = {
		.current_task = strtoull(current_task, NULL, 16),
		.tid = gettid(),
		.pid = getpid(),
		.name = "ptmod-landmark",
	};
	struct timespec now;

	prctl(PR_SET_NAME, identity.name);
	/* The model looks at kernel memory when the kernel next reads the clock. */
	for (int tries = 0; tries < 100; tries++) {
		if (host_call(HOST_IDENTIFY, &identity, sizeof(identity)))
			return NULL;
		syscall(SYS_clock_gettime, CLOCK_MONOTONIC, &now);
	}
	warnx("the model cannot find this kernel's tasks");
	return NULL;
}

/* Copies of one snapshot must not share a time of day or random numbers. */
static void leave_snapshot(long now)
{
	struct timespec time = { .tv_sec = now / NS_PER_S, .tv_nsec = now % NS_PER_S };
	int random = open("/dev/urandom", O_WRONLY);

	if (clock_settime(CLOCK_REALTIME, &time) || write(random, &now, sizeof(now)) < 0)
		err(1, "cannot resume");
	ioctl(random, RNDRESEEDCRNG);
}

static int await_resume(char *current_task)
{
	char ready[] = "ready\n";
	pthread_t thread;
	long now;

	if (!host_call(HOST_TIME, NULL, 0))
		host_call(HOST_STDOUT, ready, strlen(ready));
	while (!(now = host_call(HOST_TIME, NULL, 0)))
		usleep(10000);
	leave_snapshot(now);
	host_call(HOST_BOOTED, NULL, 0);
	return pthread_create(&thread, NULL, identify, current_task) || pthread_join(thread, NULL);
}

static void relay_input(int to)
{
	char *buffer = host_buffer();
	long size;

	while ((size = host_call(HOST_READ, buffer, BUFFER_SIZE))) {
		if (size < 0)
			usleep(INPUT_POLL_US);
		else if (write(to, buffer, size) != size)
			break;
	}
	_exit(0);
}

static int open_input(void)
{
	int ends[2];

	if (host_call(HOST_READ, NULL, 0) == 0)
		return open("/dev/null", O_RDONLY | O_CLOEXEC);
	if (pipe2(ends, O_CLOEXEC))
		err(1, "pipe");
	if (!fork()) {
		close(ends[0]);
		relay_input(ends[1]);
	}
	close(ends[1]);
	return ends[0];
}

/* Moves what the pipe holds to the host, and closes it when either side is done. */
static void relay_output(struct pollfd *from, enum host_call to, char *buffer)
{
	ssize_t size;

	if (!from->revents)
		return;
	size = read(from->fd, buffer, BUFFER_SIZE);
	if (size > 0 && host_call(to, buffer, size) == size)
		return;
	close(from->fd);
	from->fd = -1;
}

static pid_t start(char **argv, struct pollfd *streams)
{
	int input = open_input(), out[2], error[2];
	sigset_t none;
	pid_t child;

	if (pipe2(out, O_CLOEXEC) || pipe2(error, O_CLOEXEC))
		err(1, "pipe");
	child = fork();
	if (child < 0)
		err(1, "fork");
	if (!child) {
		sigemptyset(&none);
		sigprocmask(SIG_SETMASK, &none, NULL);
		setsid();
		dup2(input, STDIN_FILENO);
		dup2(out[1], STDOUT_FILENO);
		dup2(error[1], STDERR_FILENO);
		execv(argv[0], argv);
		err(125, "%s", argv[0]);
	}
	close(input);
	close(out[1]);
	close(error[1]);
	streams[0] = (struct pollfd){ .fd = out[0], .events = POLLIN };
	streams[1] = (struct pollfd){ .fd = error[0], .events = POLLIN };
	return child;
}

/* Reaps orphans too. Returns the child's status as a shell gives it, or -1 while it runs. */
static int reap(int signals, pid_t child)
{
	struct signalfd_siginfo info;
	int status;
	pid_t pid;

	if (read(signals, &info, sizeof(info)) < 0)
		return -1;
	while ((pid = waitpid(-1, &status, WNOHANG)) > 0) {
		if (pid == child)
			return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
	}
	return -1;
}

/* The host's own limit comes later, and would lose what is still in the page cache. */
static int open_time_limit(void)
{
	int timer = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC);
	struct itimerspec when = { 0 };
	FILE *file = fopen(JOB "limit", "re");
	char text[32];

	if (file && fgets(text, sizeof(text), file))
		when.it_value.tv_sec = strtol(text, NULL, 10);
	if (file)
		fclose(file);
	timerfd_settime(timer, 0, &when, NULL);
	return timer;
}

static int run(char **argv)
{
	struct pollfd files[4];
	int status = -1;
	sigset_t deaths;
	char *buffer;
	pid_t child;

	sigemptyset(&deaths);
	sigaddset(&deaths, SIGCHLD);
	sigprocmask(SIG_BLOCK, &deaths, NULL);
	files[2] = (struct pollfd){ .fd = signalfd(-1, &deaths, SFD_CLOEXEC), .events = POLLIN };
	files[3] = (struct pollfd){ .fd = open_time_limit(), .events = POLLIN };
	child = start(argv, files);
	buffer = host_buffer();
	for (bool last = false; !last;) {
		/* One more round empties the pipes, which are no larger than the buffer. */
		last = status >= 0;
		if (poll(files, 4, last ? 0 : -1) < 0)
			continue;
		relay_output(&files[0], HOST_STDOUT, buffer);
		relay_output(&files[1], HOST_STDERR, buffer);
		if (files[2].revents && !last)
			status = reap(files[2].fd, child);
		if (files[3].revents && status < 0) {
			kill(-1, SIGSTOP);
			close(creat(JOB "timed-out", 0600));
			status = 0;
		}
	}
	sync();
	return (int)host_call(HOST_EXIT, NULL, status);
}

int main(int argc, char **argv)
{
	if (argc == 3 && !strcmp(argv[1], "resume"))
		return await_resume(argv[2]);
	if (argc >= 3 && !strcmp(argv[1], "run"))
		return run(argv + 2);
	errx(2, "usage: agent resume CURRENT_TASK | agent run PROGRAM [ARGUMENT...]");
}
