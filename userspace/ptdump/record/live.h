/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* "ptdump record --live": the reports, on counts made while the program runs. */
#ifndef PTDUMP_RECORD_LIVE_H
#define PTDUMP_RECORD_LIVE_H

#include <ptmod/live.h>

#include "record/request.h"

int live_open(struct ptmod_live **live, const struct record_request *request,
	      const struct ptmod_capture_opts *capture, struct ptmod_error *err);

/* Prints the counts so far if it is time to. */
void live_tick(struct ptmod_live *live, const struct record_request *request, uint64_t now_ns);

/* Prints the last report, and returns the exit status that its gaps call for. */
int live_report(struct ptmod_live *live, const struct record_request *request);

#endif
