/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* "record --live log" and "--live mem", which print as the program runs. */
#ifndef PTDUMP_RECORD_LIVE_STREAM_H
#define PTDUMP_RECORD_LIVE_STREAM_H

#include <ptmod/decode.h>

#include "record/request.h"

/* Once input.trace is set. */
void live_stream_open(const struct record_request *request);

/* For ptmod_live_opts. */
int live_stream_step(void *unused, const struct ptmod_step *step, struct ptmod_error *err);

/* Returns the exit status. */
int live_stream_finish(const struct ptmod_totals *totals);

#endif
