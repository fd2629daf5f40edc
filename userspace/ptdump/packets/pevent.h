/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* One perf_event record, in the words of Intel's ptdump. */
#ifndef PTDUMP_PACKETS_PEVENT_H
#define PTDUMP_PACKETS_PEVENT_H

#include "sideband/perf_record.h"

struct pevent {
	struct perf_record record;
	struct perf_event event; /* its sample_type is 0 for a type of record that is not known */
	struct perf_sample sample;
};

/* Fills in the rest from @pevent->record. Returns NULL, or Intel's words for what is wrong. */
const char *pevent_parse(struct pevent *pevent, uint64_t sample_type);

void pevent_print(const struct pevent *pevent, bool verbose);

#endif
