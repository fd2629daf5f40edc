/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* The options of a decode. After the import, @jobs, @cache_bytes and @to_tsc are never 0. */
#ifndef PTMOD_DECODE_SCHED_OPTS_H
#define PTMOD_DECODE_SCHED_OPTS_H

#include <ptmod/decode.h>

#include "util/base.h"

/* Takes a caller's options, refuses what is wrong in them, and fills in the defaults. */
int decode_opts_import(struct ptmod_decode_opts *ours, const struct ptmod_decode_opts *theirs,
		       struct ptmod_error *err);

#endif
