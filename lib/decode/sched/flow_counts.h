/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* Counting by way of the flow, for recordings whose code is not what ran. */
#ifndef PTMOD_DECODE_SCHED_FLOW_COUNTS_H
#define PTMOD_DECODE_SCHED_FLOW_COUNTS_H

#include "decode/sched/counts.h"

/* Adds all of @trace to @counts, and to @totals. */
int flow_counts_add(struct counts *counts, struct ptmod_totals *totals, struct ptmod_trace *trace,
		    const struct ptmod_decode_opts *opts, struct ptmod_error *err);

#endif
