/* SPDX-License-Identifier: GPL-2.0 */
/* The life of a trace, as the devices drive it. */
#ifndef PTMOD_TRACE_CONTROL_H
#define PTMOD_TRACE_CONTROL_H

#include "trace.h"

int ptmod_trace_start(struct ptmod_trace *trace);
void ptmod_trace_stop(struct ptmod_trace *trace);
void ptmod_trace_status(struct ptmod_trace *trace, struct ptmod_status *status);
struct ptmod_trace *ptmod_trace_create(struct ptmod_config *config, const struct cpumask *cpus);
struct ptmod_trace *ptmod_trace_create_background(struct ptmod_config *config);
void ptmod_trace_close(struct ptmod_trace *trace);

#endif
