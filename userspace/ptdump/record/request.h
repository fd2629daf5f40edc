/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* What the command line asks of "ptdump record". */
#ifndef PTDUMP_RECORD_REQUEST_H
#define PTDUMP_RECORD_REQUEST_H

#include <ptmod/capture.h>

enum live_report {
	LIVE_NONE = -1,
	LIVE_TOP,
	LIVE_COVER,
	LIVE_STAT,
	LIVE_LOG, /* from here on they are listings */
	LIVE_MEM,
};

struct record_request {
	struct ptmod_capture_opts capture;
	uint64_t duration_ns; /* or 0 */
	int ready_fd; /* or -1 */
	const char *ready_file;
	bool quiet, strict;

	int live; /* enum live_report */
	bool binary;
	uint64_t buffer_size;
	int buffers, workers;
	uint64_t interval_ns; /* between reports, or 0 */
};

/* --help and wrong usage end the program. */
const struct record_request *record_parse(int argc, char **argv);

#endif
