/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* What an export of one process or thread may hold: nothing of any other process. */
#ifndef PTMOD_EXPORT_CONVERT_SELECTION_H
#define PTMOD_EXPORT_CONVERT_SELECTION_H

#include <ptmod/convert.h>

#include "image/synthesize.h"
#include "recording/trace.h"

struct selection {
	const struct ptmod_convert_opts *opts;
	int32_t pid; /* the process that is kept; -1 for all */
	uint64_t exec_tsc; /* before this it ran its parent's program; or 0 */
};

/* Fails if the task's packets cannot be told from those of others without decoding. */
int selection_init(struct selection *selection, struct ptmod_trace *trace,
		   const struct ptmod_convert_opts *opts, struct ptmod_error *err);

bool selection_has_span(const struct selection *selection, const struct trace_span *span);

/* Drops others' changes from a sorted list. What the process inherited becomes its own. */
int selection_filter_changes(const struct selection *selection, struct image_changes *changes);

#endif
