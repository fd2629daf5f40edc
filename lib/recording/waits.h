/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* When threads waited for the recorder. */
#ifndef PTMOD_RECORDING_WAITS_H
#define PTMOD_RECORDING_WAITS_H

#include "recording/trace.h"

int waits_add(struct ptmod_trace *trace, const struct sideband *record, struct ptmod_error *err);

/* For how many ticks the span's thread waited just before it. */
uint64_t trace_wait_before(const struct ptmod_trace *trace, const struct trace_span *span);

#endif
