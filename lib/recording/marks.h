/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* The hits of the driver's breakpoints, by thread and time. */
#ifndef PTMOD_RECORDING_MARKS_H
#define PTMOD_RECORDING_MARKS_H

#include "sideband/sideband.h"
#include "util/vec.h"

struct marks {
	VEC(struct sideband_mark) all;
	size_t nr_sorted;
};

int marks_add(struct ptmod_trace *trace, const struct sideband *record, struct ptmod_error *err);
void marks_sort(struct marks *marks);

/* The first mark of @tid at or after @tsc, or one of MARK_NONE. */
struct sideband_mark trace_next_mark(const struct ptmod_trace *trace, int32_t tid, uint64_t tsc);

#endif
