/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* The statistics of any number of durations, in bounded memory. A zeroed one is empty. */
#ifndef PTMOD_ANALYSIS_KVM_DURATIONS_H
#define PTMOD_ANALYSIS_KVM_DURATIONS_H

#include <ptmod/kvm.h>

#include "util/vec.h"

struct durations {
	uint64_t count, total, min, max;
	double mean, squares; /* of the distances from the mean */
	/* The durations while there are few, and then the counts of a histogram. */
	VEC(uint64_t) cells;
};

/* Returns 0 or -ENOMEM. */
int durations_add(struct durations *times, uint64_t duration);

/* Fills all but the name, unless there are none. */
void durations_sum_up(struct durations *times, struct ptmod_kvm_row *row);

void durations_free(struct durations *times);

#endif
