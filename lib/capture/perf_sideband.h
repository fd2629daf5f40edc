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
struct event_entry {
	struct perf_sample origin;
	struct perf_record record;
	size_t offset; /* of its body in @bytes, which moves as it grows */
};

struct events {
	struct perf_event_attr attr;
	VEC(struct perf_ring) rings; /* by CPU; fd is -1 while it is offline */
	uint32_t tsc_khz;
	struct sideband clock; /* between the TSC and the records' time */
	VEC(uint8_t) bytes; /* the records in hand */
	VEC(struct event_entry) entries;
};

/* Call events_close() whether or not this fails. */
int events_open(struct events *events, size_t nr_cpus, uint32_t tsc_khz, bool kernel,
		struct ptmod_error *err);
void events_close(struct events *events);

/* A CPU's event dies when it goes offline. This replaces all, after a last events_collect(). */
int events_reopen(struct events *events, struct ptmod_error *err);

/* Takes in hand what the rings hold, in order of time. A record never comes before its cause. */
int events_collect(struct events *events, struct ptmod_error *err);

/* Converts entry @index. False if it is of no interest. */
bool events_get(const struct events *events, size_t index, struct sideband *out);

void events_forget(struct events *events);

#endif
