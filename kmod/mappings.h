/* SPDX-License-Identifier: GPL-2.0 */
/* Finding the moments at which a followed task's code comes or goes. */
#ifndef PTMOD_MAPPINGS_H
#define PTMOD_MAPPINGS_H

#include "task.h"

void ptmod_mappings_enter(struct pt_regs *regs, long number);
void ptmod_mappings_die(struct ptmod_trace *trace);
void ptmod_mappings_fork(struct ptmod_task *child);
void ptmod_mappings_exec(struct ptmod_task *task);
void ptmod_mappings_work(struct ptmod_task *task);

#endif
