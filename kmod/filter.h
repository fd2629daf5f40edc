/* SPDX-License-Identifier: GPL-2.0 */
/* The address ranges of a trace. */
#ifndef PTMOD_FILTER_H
#define PTMOD_FILTER_H

#include "trace.h"

int ptmod_filter_set(struct ptmod_trace *trace, struct ptmod_ranges *request);
void ptmod_filter_release(struct ptmod_trace *trace);

#endif
