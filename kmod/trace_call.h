/* SPDX-License-Identifier: GPL-2.0 */
/* Making the CPUs of a trace act on a change of its state. */
#ifndef PTMOD_TRACE_CALL_H
#define PTMOD_TRACE_CALL_H

#include "trace.h"

void ptmod_trace_update_here(struct ptmod_trace *trace, enum ptmod_cause cause);
void ptmod_trace_update(struct ptmod_trace *trace, enum ptmod_cause cause);
void ptmod_trace_flush(struct ptmod_trace *trace, enum ptmod_cause cause);
void ptmod_trace_schedule_flush(struct ptmod_trace *trace);
void ptmod_trace_init_flush(struct ptmod_trace *trace);
void ptmod_trace_wake_all(struct ptmod_trace *trace);

#endif
