// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/* No call is changed or refused: where copies would be in its way, the copies give way. */
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <linux/magic.h>
#include <sched.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "capture/relocate/syscalls.h"

#define ARCH_SHSTK_ENABLE 0x5001
#define ERESTARTNOHAND 514

const uint8_t watched_syscalls[NR_SYSCALLS] = {
	[SYS_mmap] = 1,
	[SYS_munmap] = 1,
	[SYS_mremap] = 1,
	[SYS_mprotect] = 1,
	[SYS_pkey_mprotect] = 1,
	[SYS_clone] = 1,
	[SYS_clone3] = 1,
	[SYS_fork] = 1,
	[SYS_vfork] = 1,
	[SYS_execve] = 1,
	[SYS_ptrace] = 1,
	[SYS_prctl] = 1,
	[SYS_seccomp] = 1,
	[SYS_open] = 1,
	[SYS_openat] = 1,
	[SYS_openat2] = 1,
	[SYS_creat] = 1,
	/* These only have to run with the program's own registers. */
	[SYS_rt_sigreturn] = 1,
	[SYS_arch_prctl] = 1,
	[SYS_execveat] = 1,
};

struct extent {
	uint64_t start, size;
};

/* The memory whose mappings the call changes. Returns the number of extents. */
static size_t changed_by(const struct user_regs_struct *regs, struct extent extents[2])
{
	extents[0] = (struct extent){ regs->rdi, regs->rsi };
	extents[1] = (struct extent){ regs->r8, regs->rdx };
	switch (regs->orig_rax) {
	case SYS_mmap:
		return regs->r10 & (MAP_FIXED | MAP_FIXED_NOREPLACE) ? 1 : 0;
	case SYS_mremap:
		return regs->r10 & MREMAP_FIXED ? 2 : 1;
	case SYS_munmap:
	case SYS_mprotect:
	case SYS_pkey_mprotect:
		return 1;
	default:
		return 0;
	}
}

static uint64_t clone_flags(const struct task *task, const struct user_regs_struct *regs)
{
	uint64_t flags = 0;

	if (regs->orig_rax == SYS_clone)
		return regs->rdi;
	if (regs->orig_rax == SYS_clone3 &&
	    pread(task->space->memory_fd, &flags, sizeof(flags), (off_t)regs->rdi) < 0)
		return 0;
	return regs->orig_rax == SYS_vfork ? CLONE_VM : flags;
}

/* Under a tracer that is not root, it would run without its owner's rights. */
static bool is_setuid(const struct task *task, uint64_t address)
{
	char name[PATH_MAX] = "", path[PATH_MAX + 32];
	struct stat file;

	if (!geteuid() ||
	    pread(task->space->memory_fd, name, sizeof(name) - 1, (off_t)address) <= 0)
		return false;
	snprintf(path, sizeof(path), "/proc/%d/%s/%s", task->tracee.tid,
		 *name == '/' ? "root" : "cwd", name);
	return !stat(path, &file) && file.st_mode & (S_ISUID | S_ISGID);
}

struct syscall_needs syscall_begins(struct task *task, const struct user_regs_struct *regs)
{
	struct syscall_needs needs = { 0 };
	struct extent extents[2];

	for (size_t i = changed_by(regs, extents); i--;) {
		if (address_space_is_ours(task->space, extents[i].start, extents[i].size))
			needs.problem = "it needs the addresses at which the copies lie";
	}
	switch (regs->orig_rax) {
	case SYS_clone:
	case SYS_clone3:
	case SYS_fork:
	case SYS_vfork:
		task->cloning = true;
		task->clone_flags = clone_flags(task, regs);
		task->clone_generation = task->space->generation;
		if (task->clone_flags & CLONE_UNTRACED)
			needs.problem = "it starts a debugger of its own, as LeakSanitizer does";
		break;
	case SYS_execve:
		if (is_setuid(task, regs->rdi))
			needs = (struct syscall_needs){ "it runs a set-user-ID program",
							.only_thread = true };
		break;
	case SYS_ptrace:
		if (regs->rdi == PTRACE_TRACEME)
			needs = (struct syscall_needs){ "it is being debugged",
							.only_thread = true };
		if (regs->rdi == PTRACE_ATTACH || regs->rdi == PTRACE_SEIZE)
			needs.debugged = (int32_t)regs->rsi;
		break;
	case SYS_prctl:
		if ((regs->rdi == PR_SET_SECCOMP || regs->rdi == PR_SET_SYSCALL_USER_DISPATCH) &&
		    regs->rsi)
			needs.problem = "it filters its system calls";
		break;
	case SYS_seccomp:
		/* Libraries probe for a mode with no filter, or ask what the kernel has. */
		if ((regs->rdi == 0 && !regs->rsi) || (regs->rdi == 1 && regs->rdx))
			needs.problem = "it filters its system calls";
		break;
	case SYS_arch_prctl:
		if (regs->rdi == ARCH_SHSTK_ENABLE)
			needs.problem = "it uses a shadow stack";
		break;
	default:
		break;
	}
	return needs;
}

bool syscall_ends(struct task *task, const struct user_regs_struct *regs)
{
	struct extent extents[2];
	bool any = false;

	task->cloning = false;
	for (size_t i = changed_by(regs, extents); i--;)
		any |= address_space_forget(task->space, extents[i].start, extents[i].size);
	/* Nobody may be running what is unmapped. */
	return any && regs->orig_rax != SYS_munmap;
}

static bool may_open_for_writing(const struct user_regs_struct *regs)
{
	if (regs->orig_rax == SYS_open)
		return (regs->rsi & O_ACCMODE) != O_RDONLY;
	if (regs->orig_rax == SYS_openat)
		return (regs->rdx & O_ACCMODE) != O_RDONLY;
	return regs->orig_rax == SYS_openat2 || regs->orig_rax == SYS_creat;
}

int32_t syscall_opened_memory(const struct task *task, const struct user_regs_struct *regs)
{
	char link[64], path[PATH_MAX] = "";
	struct statfs system;
	struct stat access;

	if ((int64_t)regs->rax < 0 || !may_open_for_writing(regs))
		return 0;
	snprintf(link, sizeof(link), "/proc/%d/fd/%d", task->tracee.tid, (int)regs->rax);
	if (readlink(link, path, sizeof(path) - 1) < 0 || strcmp(basename(path), "mem") != 0 ||
	    statfs(link, &system) || system.f_type != PROC_SUPER_MAGIC || lstat(link, &access) ||
	    !(access.st_mode & S_IWUSR))
		return 0;
	return (int32_t)strtol(basename(dirname(path)), NULL, 10) ?: task->tracee.tid;
}

/*
 * These fail with EINTR after any stop, and a tracee stops even for a signal that it ignores. With
 * the other code they still do so if a handler runs.
 */
void syscall_hide_wakeup(struct user_regs_struct *regs)
{
	static const uint16_t impatient[] = {
		SYS_epoll_wait, SYS_epoll_pwait,  SYS_epoll_pwait2, SYS_rt_sigtimedwait, SYS_semop,
		SYS_semtimedop, SYS_io_getevents, SYS_accept,	    SYS_accept4,	 SYS_read,
		SYS_readv,	SYS_recvfrom,	  SYS_recvmsg,	    SYS_recvmmsg,	 SYS_write,
		SYS_writev,	SYS_sendto,	  SYS_sendmsg,	    SYS_sendmmsg,
	};

	for (size_t i = 0; i < ARRAY_SIZE(impatient); i++) {
		if (regs->orig_rax == impatient[i] && (int64_t)regs->rax == -EINTR)
			regs->rax = -ERESTARTNOHAND;
	}
}
