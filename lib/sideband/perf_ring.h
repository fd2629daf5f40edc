/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* The one reader of a perf event's ring. One thread at a time may read each ring. */
#ifndef PTMOD_SIDEBAND_PERF_RING_H
#define PTMOD_SIDEBAND_PERF_RING_H

#include "sideband/perf_record.h"

struct perf_ring {
	int fd; /* stays the caller's */
	struct perf_event_mmap_page *page; /* NULL unless it is mapped */
	uint8_t *data;
	size_t size;
};

/* Returns a descriptor or a negative errno; -ENODEV if @cpu is offline. */
int perf_event_open(struct perf_event_attr *attr, int pid, int cpu);

/* @size is a power of two, and a page or more. Returns 0 or a negative errno. */
int perf_ring_map(struct perf_ring *ring, int fd, size_t size);
void perf_ring_unmap(struct perf_ring *ring);

/* Visits the records that are there now until a visit fails, and gives their room back. */
int perf_ring_read(struct perf_ring *ring, perf_visitor *visit, void *arg, struct ptmod_error *err);

#endif
