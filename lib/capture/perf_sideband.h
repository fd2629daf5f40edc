/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/*
 * Mappings, names, forks and kernel patches of the whole machine, from one perf dummy event on
 * each CPU. Events bound to CPUs cost nothing at a context switch, need no descriptor for each
 * thread, and are not detached when a task runs a set-user-ID program.
 */
#ifndef PTMOD_CAPTURE_PERF_SIDEBAND_H
#define PTMOD_CAPTURE_PERF_SIDEBAND_H

#include "sideband/perf_ring.h"
#include "util/vec.h"

/* A record that has been copied out of its ring, to be sorted with those of the other CPUs. */
struct perf_sideband_entry {
	struct perf_sample origin;
	struct perf_record record;
	size_t offset; /* of its body in @bytes, which moves as it grows */
};

/* What is known of one ring's losses. */
struct perf_sideband_cpu {
	uint64_t lost; /* records so far */
	uint64_t whole_until; /* a TSC before which none is missing that has not been reported */
	bool suspect; /* it was nearly full at the last reading */
};

struct perf_sideband {
	struct perf_event_attr attr;
	VEC(struct perf_ring) rings; /* by CPU; fd is -1 while it is offline */
	VEC(struct perf_sideband_cpu) cpus;
	struct sideband loss; /* among the records in hand, unless its count is 0 */
	uint32_t tsc_khz;
	struct sideband clock; /* between the TSC and the records' time */
	VEC(uint8_t) bytes; /* the records in hand */
	VEC(struct perf_sideband_entry) entries;
};

/* Call perf_sideband_close() whether or not this fails. */
int perf_sideband_open(struct perf_sideband *events, size_t nr_cpus, uint32_t tsc_khz, bool kernel,
		       struct ptmod_error *err);
void perf_sideband_close(struct perf_sideband *events);

/* A CPU's event dies when it goes offline. This replaces all, after a last perf_sideband_collect(). */
int perf_sideband_reopen(struct perf_sideband *events, struct ptmod_error *err);

/* Takes in hand what the rings hold, in order of time. A record never comes before its cause. */
int perf_sideband_collect(struct perf_sideband *events, struct ptmod_error *err);

/* Converts entry @index. False if it is of no interest. */
bool perf_sideband_get(const struct perf_sideband *events, size_t index, struct sideband *out);

void perf_sideband_forget(struct perf_sideband *events);

#endif
