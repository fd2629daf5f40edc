/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* Finds out when the records that perf lost were made. */
#ifndef PTMOD_RECORDING_PERF_LOSSES_H
#define PTMOD_RECORDING_PERF_LOSSES_H

#include "sideband/perf_record.h"
#include "util/map.h"

/* A zeroed one is empty. */
struct perf_losses {
	struct map last_tsc, bytes; /* of each ring's records so far */
	uint64_t told, counted; /* lost records: by LOST records, and by the events at the end */
};

/*
 * Takes each of the kernel's records, in the order of the file. @out has its time, and if it is a
 * LOST record gets that of the loss. @ring is a CPU or a thread. 0 or -ENOMEM.
 */
int perf_losses_note(struct perf_losses *losses, const struct perf_record *record, int32_t ring,
		     struct sideband *out);

/* Whether records were lost at the very end, where no LOST record follows; and if so, when. */
bool perf_losses_at_end(const struct perf_losses *losses, struct sideband *out);

void perf_losses_free(struct perf_losses *losses);

#endif
