/* SPDX-License-Identifier: GPL-2.0 */
/* Which tasks a trace follows. */
#ifndef PTMOD_SCOPE_H
#define PTMOD_SCOPE_H

#include "trace.h"

int ptmod_scope_attach(struct ptmod_trace *trace, struct pid *pid);
void ptmod_scope_fork(struct ptmod_trace *trace, struct task_struct *child);
void ptmod_scope_exec(struct ptmod_trace *trace);
void ptmod_scope_exit(struct ptmod_trace *trace);
int ptmod_scope_switch_current(struct ptmod_trace *trace, bool on);

#endif
