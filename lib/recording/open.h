/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* Opening a file of any kind. A kernel's dump needs the layers above, so the caller converts it. */
#ifndef PTMOD_RECORDING_OPEN_H
#define PTMOD_RECORDING_OPEN_H

#include "recording/reader.h"

/* How makedumpfile's two formats begin. */
#define DUMP_COMPRESSED "KDUMP   "
#define DUMP_FLATTENED "makedumpfile"

/* Replaces the descriptor and the size of a dump with those of a recording. */
typedef int trace_convert_fn(struct trace_file *file, struct ptmod_error *err);

int trace_open(struct ptmod_trace **trace, const char *path, trace_convert_fn *convert,
	       const struct ptmod_trace_opts *opts, struct ptmod_error *err);

/* A new file without a name, in TMPDIR; or a negative errno. */
int trace_temporary_file(void);

/* Says that @file, or what is made of it, could not be written to such a file. Returns @code. */
int trace_cannot_copy(const struct trace_file *file, int code, struct ptmod_error *err);

#endif
