/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* In a trace of some CPUs: when a thread has run on one of the others. */
#ifndef PTMOD_RECORDING_TURNS_H
#define PTMOD_RECORDING_TURNS_H

#include "sideband/sideband.h"
#include "util/vec.h"

struct turn {
	uint64_t tsc;
	int32_t tid;
	uint32_t number; /* it wraps */
};

struct turns {
	VEC(struct turn) all;
	size_t nr_sorted;
};

int turns_add(struct turns *turns, const struct sideband *record, struct ptmod_error *err);
void turns_sort(struct turns *turns);

/* Whether @tid has had a turn that the trace lacks, between one before @from and one up to @to. */
bool trace_misses_turn(const struct ptmod_trace *trace, int32_t tid, uint64_t from, uint64_t to);

#endif
