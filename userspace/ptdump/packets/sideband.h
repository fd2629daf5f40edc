/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* Intel's --pevent: files of bare perf_event records, listed between the packets by their time. */
#ifndef PTDUMP_PACKETS_SIDEBAND_H
#define PTDUMP_PACKETS_SIDEBAND_H

#include <linux/perf_event.h>

#include "cli/cli.h"

extern const struct cli_option sideband_options[];

/* Opens the files that the options named, and returns whether there are any. */
bool sideband_open(bool quiet);

/* Prints the records up to @tsc that have not been printed yet. */
void sideband_print_until(uint64_t tsc);

/* A record, in any alignment. */
struct pevent {
	struct perf_event_header header;
	const uint8_t *body;
	uint64_t sample_type; /* 0 for a type of record that is not known */
	const uint8_t *sample_id;
};

/* Finds the sample id. Returns NULL, or Intel's words for what is wrong. */
const char *pevent_parse(struct pevent *record, uint64_t sample_type);

/* Returns whether it has a time. */
bool pevent_time(const struct pevent *record, uint64_t *time);

void pevent_print(const struct pevent *record, bool verbose);

#endif
