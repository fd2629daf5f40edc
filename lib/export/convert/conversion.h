/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* The stretches of trace to write: all readable, and ending with a whole packet before a break. */
#ifndef PTMOD_EXPORT_CONVERT_CONVERSION_H
#define PTMOD_EXPORT_CONVERT_CONVERSION_H

#include <ptmod/convert.h>

#include "export/convert/selection.h"
#include "util/outbuf.h"

struct stream_range {
	const struct trace_span *span;
	uint64_t offset, size; /* in the stream; the size is 0 for a loss that no trace follows */
	uint64_t tsc; /* never falls along a stream */
	uint32_t stream;
	bool after_loss;
	bool starts_midway; /* or after a loss: it does not go on from the one before */
	bool ends_midway;
};

struct conversion {
	struct ptmod_trace *trace;
	struct ptmod_convert_opts opts;
	struct selection selection;
	VEC(struct stream_range) ranges; /* in order of time */
	uint64_t total, done; /* bytes of trace */
	struct outbuf out;
};

/* Call conversion_end() even if this fails. */
int conversion_begin(struct conversion *job, struct ptmod_trace *trace,
		     const struct ptmod_convert_opts *opts, struct ptmod_error *err);

int conversion_copy(struct conversion *job, const struct stream_range *range,
		    struct ptmod_error *err);

/* Returns @status, or else how the writing went. */
int conversion_end(struct conversion *job, int status, struct ptmod_error *err);

#endif
