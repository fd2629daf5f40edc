/* SPDX-License-Identifier: GPL-2.0 */
/* The records of PTMOD_F_SYSCALLS. Both functions are for the current task's entry, under RCU. */
#ifndef PTMOD_SYSCALLS_H
#define PTMOD_SYSCALLS_H

#include "task.h"

void ptmod_syscall_enter(struct ptmod_task *task, struct pt_regs *regs, long number);
void ptmod_syscall_exit(struct ptmod_task *task, struct pt_regs *regs, long result);

#endif
