/* SPDX-License-Identifier: GPL-2.0 */
/* The tracepoints through which a trace learns of tasks. */
#ifndef PTMOD_PROBES_H
#define PTMOD_PROBES_H

#include "trace.h"

int ptmod_probes_init(void);
int ptmod_probes_attach(struct ptmod_trace *trace);
int ptmod_probes_watch_mappings(struct ptmod_trace *trace);
int ptmod_probes_watch_calls(struct ptmod_trace *trace);
void ptmod_probes_detach(struct ptmod_trace *trace);

#endif
