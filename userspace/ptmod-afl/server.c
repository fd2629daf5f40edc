// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * ptrace(2) takes the program through the dynamic loader, gives it the loop of server_loop.s in a
 * page of its own, and lets go. So this works for static programs too, and a run has no tracer.
 * The program's own code and stack are as they were.
 */
#include <elf.h>
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/personality.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <unistd.h>

#include "server.h"

#define USER_64_CS 0x33
#define INT3 0xcc
#define SYSCALL_THEN_INT3 0xcc050f

asm(".include \"userspace/ptmod-afl/server_loop.s\"");
extern const char server_loop[], server_loop_end[];

struct tracee {
	const char *name;
	pid_t pid;
	int memory;
	struct user_regs_struct regs; /* at the entry point */
};

static void must(bool done, const struct tracee *tracee)
{
	if (!done)
		err(EXIT_OWN_FAILURE, "cannot put a fork server into %s", tracee->name);
}

static void read_memory(const struct tracee *tracee, uint64_t address, void *to, size_t size)
{
	must(pread(tracee->memory, to, size, (off_t)address) == (ssize_t)size, tracee);
}

static void write_memory(const struct tracee *tracee, uint64_t address, const void *from,
			 size_t size)
{
	must(pwrite(tracee->memory, from, size, (off_t)address) == (ssize_t)size, tracee);
}

static int open_proc(const struct tracee *tracee, const char *file, int flags)
{
	char path[64];
	int fd;

	snprintf(path, sizeof(path), "/proc/%d/%s", tracee->pid, file);
	fd = open(path, flags | O_CLOEXEC);
	must(fd >= 0, tracee);
	return fd;
}

static void run_program(char **argv, int channel)
{
	/* Where a program's paths depend on its addresses, one input would give many maps. */
	personality(personality(0xffffffff) | ADDR_NO_RANDOMIZE);
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	fcntl(channel, F_SETFD, 0);
	if (ptrace(PTRACE_TRACEME, 0, 0, 0)) {
		warn("cannot use ptrace; detach any debugger, and see kernel.yama.ptrace_scope");
		_exit(EXIT_OWN_FAILURE);
	}
	execvp(argv[0], argv);
	warn("cannot run %s; check its name and PATH", argv[0]);
	_exit(errno == ENOENT ? 127 : 126);
}

/* Any other signal is the program's. Returns false, with *@status, if the program has ended. */
static bool wait_for_trap(const struct tracee *tracee, int *status)
{
	for (;;) {
		must(waitpid(tracee->pid, status, 0) == tracee->pid, tracee);
		if (!WIFSTOPPED(*status) || WSTOPSIG(*status) == SIGTRAP)
			return WIFSTOPPED(*status);
		must(!ptrace(PTRACE_CONT, tracee->pid, 0, WSTOPSIG(*status)), tracee);
	}
}

/* From *@regs to the next trap, whose registers those then are. */
static void run_to_trap(const struct tracee *tracee, struct user_regs_struct *regs)
{
	int status;

	must(!ptrace(PTRACE_SETREGS, tracee->pid, 0, regs) &&
		     !ptrace(PTRACE_CONT, tracee->pid, 0, 0),
	     tracee);
	if (!wait_for_trap(tracee, &status))
		errx(EXIT_OWN_FAILURE,
		     "%s ended while its libraries were loaded; run it by itself to see why",
		     tracee->name);
	must(!ptrace(PTRACE_GETREGS, tracee->pid, 0, regs), tracee);
}

static uint64_t entry_point(const struct tracee *tracee)
{
	int fd = open_proc(tracee, "auxv", O_RDONLY);
	Elf64_auxv_t entry;

	do
		must(read(fd, &entry, sizeof(entry)) == sizeof(entry), tracee);
	while (entry.a_type != AT_ENTRY);
	close(fd);
	return entry.a_un.a_val;
}

/* Makes a system call from the entry point, which must hold SYSCALL_THEN_INT3. */
static uint64_t call(const struct tracee *tracee, long number, const uint64_t arguments[6])
{
	struct user_regs_struct regs = tracee->regs;

	regs.rax = number;
	regs.rdi = arguments[0];
	regs.rsi = arguments[1];
	regs.rdx = arguments[2];
	regs.r10 = arguments[3];
	regs.r8 = arguments[4];
	regs.r9 = arguments[5];
	run_to_trap(tracee, &regs);
	return regs.rax;
}

/* glibc names its copy of the id to set_tid_address(2). Other C libraries name a lock. */
static uint64_t find_thread_id(const struct tracee *tracee)
{
	uint64_t scratch = tracee->regs.rsp - sizeof(uint64_t), address;
	pid_t id = 0;

	if (call(tracee, SYS_prctl, (uint64_t[6]){ PR_GET_TID_ADDRESS, scratch }))
		return 0;
	read_memory(tracee, scratch, &address, sizeof(address));
	if (address)
		read_memory(tracee, address, &id, sizeof(id));
	return id == tracee->pid ? address : 0;
}

static void enter_loop(struct tracee *tracee, int channel)
{
	size_t size = server_loop_end - server_loop;
	uint64_t entry = entry_point(tracee), page;
	struct user_regs_struct regs;
	uint32_t original;

	read_memory(tracee, entry, &original, sizeof(original));
	write_memory(tracee, entry, &(uint8_t){ INT3 }, 1);
	run_to_trap(tracee, &tracee->regs);
	if (--tracee->regs.rip != entry)
		errx(EXIT_OWN_FAILURE,
		     "%s traps or calls exec before its entry point; name the program that it runs",
		     tracee->name);

	write_memory(tracee, entry, &(uint32_t){ SYSCALL_THEN_INT3 }, sizeof(original));
	page = call(
		tracee, SYS_mmap,
		(uint64_t[6]){ 0, size, PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1 });
	regs = tracee->regs;
	regs.rip = page;
	regs.r12 = entry;
	regs.r13 = regs.rdx;
	regs.r14 = channel;
	regs.r15 = find_thread_id(tracee);
	write_memory(tracee, page, server_loop, size);
	write_memory(tracee, entry, &original, sizeof(original));
	must(!ptrace(PTRACE_SETREGS, tracee->pid, 0, &regs) &&
		     !ptrace(PTRACE_DETACH, tracee->pid, 0, 0),
	     tracee);
}

void server_start(struct server *server, char **argv)
{
	struct tracee tracee = { .name = argv[0] };
	int ends[2], status;

	must(!socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends), &tracee);
	tracee.pid = fork();
	must(tracee.pid >= 0, &tracee);
	if (!tracee.pid)
		run_program(argv, ends[1]);
	close(ends[1]);
	/* The child has said why. */
	if (!wait_for_trap(&tracee, &status))
		exit(WIFEXITED(status) ? WEXITSTATUS(status) : EXIT_OWN_FAILURE);
	must(!ptrace(PTRACE_GETREGS, tracee.pid, 0, &tracee.regs), &tracee);
	if (tracee.regs.cs != USER_64_CS)
		errx(EXIT_OWN_FAILURE, "%s is a 32-bit program; only 64-bit ones can be run",
		     argv[0]);
	tracee.memory = open_proc(&tracee, "mem", O_RDWR);
	enter_loop(&tracee, ends[1]);
	close(tracee.memory);
	*server = (struct server){ tracee.pid, ends[0] };
}

pid_t server_fork(const struct server *server, bool own_group)
{
	pid_t pid;

	if (send(server->channel, &own_group, 1, MSG_NOSIGNAL) != 1 ||
	    recv(server->channel, &pid, sizeof(pid), MSG_WAITALL) != sizeof(pid))
		errx(EXIT_OWN_FAILURE, "the fork server has ended; did something kill it?");
	if (pid < 0) {
		errno = -pid;
		err(EXIT_OWN_FAILURE, "the fork server cannot fork");
	}
	return pid;
}
