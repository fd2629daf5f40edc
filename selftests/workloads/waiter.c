// SPDX-License-Identifier: GPL-2.0
/* cflags: -static */
/*
 * waiter ways [DISK]: waits in each way, in a function that is named for it.
 * waiter calls: makes unusual system calls, and prints what a listing must say of each.
 * waiter storm COUNT: makes calls whose arguments and results count up, as fast as it can.
 * waiter serve FIFO: reads bytes from the FIFO until it has a 'q'.
 */
#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <linux/userfaultfd.h>
#include <netinet/in.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#if __has_attribute(noipa)
#define NAMED __attribute__((noipa))
#else
#define NAMED __attribute__((noinline))
#endif
#define PAGE 4096

static int ends[2];

static void must(int ok, const char *what)
{
	if (ok)
		return;
	perror(what);
	exit(1);
}

static void run_at(int priority)
{
	must(!sched_setscheduler(0, SCHED_FIFO, &(struct sched_param){ priority }), "priority");
}

/* On one CPU and below its parent, the child runs only once that sleeps. So nothing is a race. */
static pid_t start(const char *name, void (*job)(void))
{
	pid_t child;

	prctl(PR_SET_NAME, name);
	child = fork();
	if (!child) {
		job();
		_exit(0);
	}
	prctl(PR_SET_NAME, "waiter");
	must(!sched_setscheduler(child, SCHED_FIFO, &(struct sched_param){ 1 }), "priority");
	return child;
}

/* The parent may sleep for the recorder first. Before Linux 5.16, its wchan is always 0. */
static void await_parent(const char *where)
{
	char path[64], text[256] = "";

	snprintf(path, sizeof(path), "/proc/%d/stack", getppid());
	while (!strstr(text, where)) {
		int fd = open(path, O_RDONLY);

		memset(text, 0, sizeof(text));
		must(read(fd, text, sizeof(text) - 1) >= 0, path);
		close(fd);
		usleep(1000);
	}
}

static void write_to_pipe(void)
{
	await_parent("pipe");
	must(write(ends[1], "x", 1) == 1, "write");
}

NAMED static void for_pipe(void)
{
	char byte;

	must(read(ends[0], &byte, 1) == 1, "read");
}

static void write_to_socket(void)
{
	await_parent("wait_for_more_packets");
	must(write(ends[0], "x", 1) == 1, "write");
}

NAMED static void for_socket(void)
{
	char byte;

	must(read(ends[0], &byte, 1) == 1, "read");
}

static void open_socket(void)
{
	struct sockaddr_in self = { AF_INET, 0, { htonl(INADDR_LOOPBACK) }, { 0 } };
	socklen_t size = sizeof(self);

	ends[0] = socket(AF_INET, SOCK_DGRAM, 0);
	must(!bind(ends[0], (void *)&self, size) && !getsockname(ends[0], (void *)&self, &size) &&
		     !connect(ends[0], (void *)&self, size),
	     "socket");
}

NAMED static void for_timer(void)
{
	usleep(200000);
}

static void continue_parent(void)
{
	await_parent("stop");
	kill(getppid(), SIGCONT);
}

NAMED static void for_signal(void)
{
	raise(SIGSTOP);
}

static volatile char *missing;
static int faults;

static void fill_page(void)
{
	struct uffdio_zeropage zero = { { (unsigned long)missing, PAGE }, 0, 0 };

	await_parent("userfault");
	must(!ioctl(faults, UFFDIO_ZEROPAGE, &zero), "zero page");
}

static void make_missing_page(void)
{
	struct uffdio_api api = { UFFD_API, 0, 0 };
	struct uffdio_register range = { { 0, PAGE }, UFFDIO_REGISTER_MODE_MISSING, 0 };

	missing = mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	range.range.start = (unsigned long)missing;
	faults = (int)syscall(SYS_userfaultfd, 0);
	must(!ioctl(faults, UFFDIO_API, &api) && !ioctl(faults, UFFDIO_REGISTER, &range), "faults");
}

NAMED static int for_page(void)
{
	return *missing;
}

/* Until its parent has lowered it, it must let that run. */
static void await_promotion(void)
{
	struct sched_param now;

	while (!sched_getparam(0, &now) && now.sched_priority != 3)
		sched_yield();
	pause();
}

static void spin(void)
{
	for (;;)
		sched_yield();
}

NAMED static void for_rival(pid_t rival)
{
	sched_setscheduler(rival, SCHED_FIFO, &(struct sched_param){ 3 });
}

NAMED static void for_turn(void)
{
	sched_yield();
}

NAMED static void for_disk(int fd)
{
	static char block[PAGE] __attribute__((aligned(PAGE)));

	must(read(fd, block, PAGE) == PAGE, "disk");
}

static void end(pid_t child)
{
	kill(child, SIGKILL);
	waitpid(child, NULL, 0);
}

static void wait_in_all_ways(const char *disk)
{
	cpu_set_t here = { { 0 } };
	pid_t child;

	CPU_SET(sched_getcpu(), &here);
	must(!sched_setaffinity(0, sizeof(here), &here) && !pipe(ends), "set-up");
	must(!mlockall(MCL_CURRENT), "lock");
	run_at(2);
	child = start("supplier", write_to_pipe);
	for_pipe();
	end(child);
	open_socket();
	child = start("sender", write_to_socket);
	for_socket();
	end(child);
	for_timer();
	child = start("resumer", continue_parent);
	for_signal();
	end(child);
	make_missing_page();
	child = start("pager", fill_page);
	for_page();
	end(child);
	child = start("rival", await_promotion);
	for_rival(child);
	end(child);
	child = start("partner", spin);
	sched_setscheduler(child, SCHED_FIFO, &(struct sched_param){ 2 });
	for_turn();
	end(child);
	if (disk)
		for_disk(open(disk, O_RDONLY | O_DIRECT));
}

static void feed_pipe(int signal)
{
	must(write(ends[1], &signal, 1) == 1, "write");
}

static void interrupt_parent(void)
{
	await_parent("pipe");
	kill(getppid(), SIGUSR1);
}

static void refuse_getppid(void)
{
	struct sock_filter code[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_getppid, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EXDEV),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};

	must(!prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){ 4, code }),
	     "seccomp");
}

NAMED static void odd_calls(char *byte, void *code)
{
	long result = 41; /* dup, to i386 */

	syscall(SYS_close, -1);
	syscall(1000, 1, 2, 3, 4, 5, 6);
	syscall(SYS_getppid);
	syscall(SYS_lseek, ends[0], -5L, SEEK_END);
	__asm__ volatile("int $0x80" : "+a"(result) : "b"(0x1234500000063L) : "memory");
	syscall(SYS_munmap, code, PAGE);
	syscall(SYS_read, ends[0], byte, 1);
	syscall(SYS_exit_group, 0);
}

static void make_odd_calls(void)
{
	struct sigaction action = { .sa_handler = feed_pipe, .sa_flags = SA_RESTART };
	void *code = mmap(NULL, PAGE, PROT_READ | PROT_WRITE | PROT_EXEC,
			  MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	static char byte;

	must(!pipe(ends) && !sigaction(SIGUSR1, &action, NULL), "set-up");
	start("interrupter", interrupt_parent);
	refuse_getppid();
	printf("close(-1) = -1 EBADF\n"
	       "syscall_1000(0x1, 0x2, 0x3, 0x4, 0x5, 0x6) = -1 ENOSYS\n"
	       "getppid() = -1 EXDEV\n"
	       "lseek(%d, -5, 2) = -1 ESPIPE\n"
	       "dup(99) = -1 EBADF\n"
	       "munmap(%p, 4096) = 0\n"
	       "read(%d, %p, 1) = ? ERESTARTSYS\n"
	       "write\nrt_sigreturn() = 0\n"
	       "read(%d, %p, 1) = 1\n"
	       "exit_group(0) = ?\n",
	       ends[0], code, ends[0], &byte, ends[0], &byte);
	fflush(stdout);
	odd_calls(&byte, code);
}

NAMED static void even(int fd, long i)
{
	syscall(SYS_lseek, fd, i, SEEK_SET);
}

NAMED static void odd(int fd, long i)
{
	syscall(SYS_lseek, fd, i, SEEK_SET);
}

/* All have one address, so only their callers show whether each has its own record. */
NAMED static void storm(long count)
{
	int fd = memfd_create("storm", 0);

	for (long i = 0; i < count; i++)
		(i % 2 ? odd : even)(fd, i);
}

NAMED static int handle_byte(int fd)
{
	char byte;

	return read(fd, &byte, 1) == 1 && byte != 'q';
}

int main(int argc, char **argv)
{
	if (argc >= 2 && !strcmp(argv[1], "ways")) {
		wait_in_all_ways(argv[2]);
	} else if (argc == 2 && !strcmp(argv[1], "calls")) {
		make_odd_calls();
	} else if (argc == 3 && !strcmp(argv[1], "storm")) {
		storm(atol(argv[2]));
	} else if (argc == 3 && !strcmp(argv[1], "serve")) {
		int fd = open(argv[2], O_RDWR);

		while (handle_byte(fd))
			continue;
	} else {
		return 2;
	}
	return 0;
}
