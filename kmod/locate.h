/* SPDX-License-Identifier: GPL-2.0 */
/* Where each task has the code of the ranges and triggers. */
#ifndef PTMOD_LOCATE_H
#define PTMOD_LOCATE_H

#include "task.h"

struct pt_regs;

int ptmod_locate_all(struct ptmod_trace *trace);
void ptmod_locate_disarm_all(struct ptmod_trace *trace);
void ptmod_locate_current(struct ptmod_task *task, bool share);
bool ptmod_locate_is_stale(const struct ptmod_task *task, struct pt_regs *regs, long result);

#endif
