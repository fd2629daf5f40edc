/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* The system calls that matter to copies. A thread leaves the copies to make one. */
#ifndef PTMOD_CAPTURE_RELOCATE_SYSCALLS_H
#define PTMOD_CAPTURE_RELOCATE_SYSCALLS_H

#include "capture/relocate/task.h"

#define NR_SYSCALLS 512

/* Not 0 for each of them. */
extern const uint8_t watched_syscalls[NR_SYSCALLS];

/* What has to happen before a call. */
struct syscall_needs {
	const char *problem; /* why the process cannot run copies any longer, or NULL */
	bool only_thread; /* the problem is this thread's alone */
	int32_t debugged; /* a task that has to be detached, or 0 */
};

struct syscall_needs syscall_begins(struct task *task, const struct user_regs_struct *regs);

/* Returns whether other threads may be in copies of code that the call has changed. */
bool syscall_ends(struct task *task, const struct user_regs_struct *regs);

/* After a call: the task whose /proc/ID/mem it has opened for writing, or 0. */
int32_t syscall_opened_memory(const struct task *task, const struct user_regs_struct *regs);

/* For a stop in the kernel's signal code: hides from the call that the stop has woken it. */
void syscall_hide_wakeup(struct user_regs_struct *regs);

#endif
