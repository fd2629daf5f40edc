/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* Turns a ring's records of waits and system calls into sideband. */
#ifndef PTMOD_CAPTURE_TASK_RECORDS_H
#define PTMOD_CAPTURE_TASK_RECORDS_H

#include "capture/spans.h"

/* Of one ring. */
struct task_records {
	uint16_t complete; /* TASK_EVENTS_* */
	bool has_arguments;
	uint64_t arguments[3];
};

void task_records_init(struct task_records *records, const struct ptmod_config *config);

/* Due before spans_consume(), with the same arguments. */
int task_records_pass(struct task_records *records, const struct spans *spans,
		      const struct ring_view *view, const struct cutoff *cutoff,
		      struct ptmod_error *err);

#endif
