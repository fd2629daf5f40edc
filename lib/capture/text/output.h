/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* Where the records of this folder go. The first error stays, and nothing is passed on after it. */
#ifndef PTMOD_CAPTURE_TEXT_OUTPUT_H
#define PTMOD_CAPTURE_TEXT_OUTPUT_H

#include "capture/consumer.h"

struct text_output {
	const struct consumers *consumers;
	uint64_t clock_ticks; /* by which the trace's time can lag; 0 if by much */
	uint64_t nr_copies, copied_bytes;
	struct ptmod_error err;
};

static inline void text_output_record(struct text_output *output, const struct sideband *record)
{
	if (!output->err.code)
		consumers_call(output->consumers, sideband, record, &output->err);
}

static inline void text_output_nomem(struct text_output *output)
{
	if (!output->err.code)
		error_nomem(&output->err);
}

#endif
