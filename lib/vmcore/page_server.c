// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * libkdumpfile trusts a dump's headers: damage can crash it, or make it take any time and memory.
 * So a child, which has limits on both, runs it and answers each address with that page. If the
 * child dies, the pages that are left count as missing.
 */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include <libkdumpfile/kdumpfile.h>

#include "vmcore/page_server.h"

/* The bitmap of a machine of 16 TiB takes half of this. */
#define MORE_MEMORY (1ull << 30)
#define FIRST_CPU_US 5000000
#define CPU_US_PER_PAGE 1000
#define US_PER_SECOND 1000000

struct answer {
	bool good;
	char bytes[SERVED_SIZE];
};

/* SIGPROF ends the process once it has used @us in all. */
static void limit_time(int64_t us)
{
	int64_t left = us - clock();
	struct itimerval timer = { .it_value = { left / US_PER_SECOND, left % US_PER_SECOND } };

	if (left <= 0 || setitimer(ITIMER_PROF, &timer, NULL))
		_exit(1);
}

static void confine(void)
{
	FILE *sizes = fopen("/proc/self/statm", "re");
	struct rlimit memory;
	char line[128];
	sigset_t none;

	/* The caller's handlers are not for this process, and its death is no news. */
	for (int number = 1; number < NSIG; number++)
		signal(number, SIG_DFL);
	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
	prctl(PR_SET_DUMPABLE, 0);
	if (sizes && fgets(line, sizeof(line), sizes) && !getrlimit(RLIMIT_AS, &memory)) {
		memory.rlim_cur = min_u64(memory.rlim_cur,
					  strtoull(line, NULL, 10) * getpagesize() + MORE_MEMORY);
		setrlimit(RLIMIT_AS, &memory);
	}
	if (sizes)
		fclose(sizes);
	limit_time(FIRST_CPU_US);
}

static void open_dump(kdump_ctx_t *context, int fd, struct answer *answer)
{
	char *info = NULL;

	/* A mapped file that is cut off would raise SIGBUS. */
	answer->good =
		!kdump_set_number_attr(context, KDUMP_ATTR_FILE_MMAP_POLICY, KDUMP_MMAP_NEVER) &&
		!kdump_open_fd(context, fd);
	if (answer->good) {
		/* This fails where libkdumpfile cannot translate addresses, which it need not. */
		kdump_set_string_attr(context, KDUMP_ATTR_OSTYPE, "linux");
		kdump_vmcoreinfo_raw(context, &info);
	}
	snprintf(answer->bytes, sizeof(answer->bytes), "%s",
		 (answer->good ? info : kdump_get_err(context)) ?: "");
	free(info);
}

static __attribute__((__noreturn__)) void serve(int socket, int fd)
{
	struct answer answer = { 0 };
	int64_t allowed = FIRST_CPU_US;
	kdump_ctx_t *context;
	uint64_t address;

	confine();
	if (fd != STDERR_FILENO && socket != STDERR_FILENO)
		close(STDERR_FILENO);
	context = kdump_new();
	if (!context)
		_exit(1);
	open_dump(context, fd, &answer);
	while (send(socket, &answer, sizeof(answer), 0) > 0 &&
	       recv(socket, &address, sizeof(address), 0) > 0) {
		size_t size = sizeof(answer.bytes);

		allowed += CPU_US_PER_PAGE;
		limit_time(allowed);
		answer.good =
			!kdump_read(context, KDUMP_MACHPHYSADDR, address, answer.bytes, &size);
	}
	_exit(0);
}

static bool receive(const struct page_server *server, struct answer *answer)
{
	return TEMP_FAILURE_RETRY(recv(server->socket, answer, sizeof(*answer), 0)) ==
	       sizeof(*answer);
}

int page_server_start(struct page_server *server, int fd, char text[SERVED_SIZE])
{
	struct answer answer;
	int ends[2], ret;
	pid_t pid;

	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends))
		return -errno;
	pid = fork();
	if (!pid) {
		close(ends[0]);
		serve(ends[1], fd);
	}
	ret = pid < 0 ? -errno : 0;
	close(ends[1]);
	if (ret) {
		close(ends[0]);
		return ret;
	}
	*server = (struct page_server){ pid, ends[0] };
	if (!receive(server, &answer))
		answer = (struct answer){ false, "its headers make no sense" };
	snprintf(text, SERVED_SIZE, "%.*s", SERVED_SIZE - 1, answer.bytes);
	return answer.good ? 0 : -EBADMSG;
}

bool page_server_read(const struct page_server *server, uint64_t address, uint8_t page[SERVED_SIZE])
{
	struct answer answer;

	if (TEMP_FAILURE_RETRY(send(server->socket, &address, sizeof(address), MSG_NOSIGNAL)) < 0 ||
	    !receive(server, &answer) || !answer.good)
		return false;
	memcpy(page, answer.bytes, SERVED_SIZE);
	return true;
}

void page_server_stop(struct page_server *server)
{
	if (!server->pid)
		return;
	/* Another thread's child may have a copy of the socket. */
	shutdown(server->socket, SHUT_RDWR);
	close(server->socket);
	TEMP_FAILURE_RETRY(waitpid(server->pid, NULL, 0));
	server->pid = 0;
}
