/* SPDX-License-Identifier: GPL-2.0 */
/* The kernel's own PT driver, as a neighbour and as a yardstick. */
#ifndef KMOD_PERF_H
#define KMOD_PERF_H

#include <linux/perf_event.h>

#include "support.h"

struct perf_ring {
	int fd;
	struct perf_event_mmap_page *page;
	void *aux;
};

long perf_pt_type(void);
struct perf_event_attr perf_pt_attr(void);
int perf_open(struct perf_event_attr *attr, pid_t pid, int cpu);
int perf_open_pt(pid_t pid, int cpu);
struct perf_ring perf_map(int fd, size_t aux_size);
void perf_close(struct perf_ring *ring);

#endif
