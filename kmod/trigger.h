/* SPDX-License-Identifier: GPL-2.0 */
/* The triggers of a trace. */
#ifndef PTMOD_TRIGGER_H
#define PTMOD_TRIGGER_H

#include "trace.h"

int ptmod_triggers_set(struct ptmod_trace *trace, struct ptmod_triggers *request);
void ptmod_triggers_release(struct ptmod_trace *trace);

#endif
