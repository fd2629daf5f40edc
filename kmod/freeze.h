/* SPDX-License-Identifier: GPL-2.0 */
/* Stopping all CPUs of a trace when a trigger fires. */
#ifndef PTMOD_FREEZE_H
#define PTMOD_FREEZE_H

#include "trace.h"

void ptmod_freeze_init(struct ptmod_trace *trace);
void ptmod_freeze_sync(struct ptmod_trace *trace);
void ptmod_freeze_call(struct ptmod_trace *trace, u32 kind, u32 index, u64 value,
		       const struct ptmod_call_registers *registers);
void ptmod_freeze_settle(struct ptmod_trace *trace);
void ptmod_freeze_resume(struct ptmod_trace *trace);
void ptmod_freeze_on_crash(struct ptmod_trace *trace, int signal);
void ptmod_freeze_on_exit(struct ptmod_trace *trace);
void ptmod_freeze_status(struct ptmod_trace *trace, struct ptmod_status *status);

static inline void ptmod_freeze(struct ptmod_trace *trace, u32 kind, u32 index, u64 value)
{
	ptmod_freeze_call(trace, kind, index, value, NULL);
}

#endif
