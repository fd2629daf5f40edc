/* SPDX-License-Identifier: GPL-2.0 */
/* The records of PTMOD_F_WAITS. These are for the probes. */
#ifndef PTMOD_WAITS_H
#define PTMOD_WAITS_H

#include <linux/sched.h>

void ptmod_waits_switch(struct task_struct *next, unsigned int state);
void ptmod_waits_wake_task(void *unused, struct task_struct *woken);
void ptmod_waits_wake_on_cpu(void *unused, struct task_struct *woken);
void ptmod_waits_fault(const struct pt_regs *regs);
void ptmod_waits_timer(bool runs);
void ptmod_waits_reset(void);

#endif
