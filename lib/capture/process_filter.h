/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* Passes on the sideband of the processes that are traced, and of no others. */
#ifndef PTMOD_CAPTURE_PROCESS_FILTER_H
#define PTMOD_CAPTURE_PROCESS_FILTER_H

#include <pthread.h>

#include "capture/consumer.h"
#include "capture/perf_sideband.h"
#include "util/map.h"

struct process_filter {
	const struct consumers *consumers;
	bool everyone, children;

	/* Guards the rest once it has begun. Held while the consumers are called, to keep the order. */
	pthread_mutex_t lock;
	struct perf_sideband events;
	struct map followed; /* by pid; 0 once the number has gone to a stranger */
	int hotplug_fd; /* readable when a device comes or goes; or -1 */
	bool begun;

	/* Only for process_filter_check_cpus(). */
	uint64_t online_hash;
	uint64_t cpus_checked[2]; /* the TSCs of its last call, and of the one before */
};

void process_filter_init(struct process_filter *filter, const struct consumers *consumers);
int process_filter_open(struct process_filter *filter, size_t nr_cpus, uint32_t tsc_khz,
			bool kernel, struct ptmod_error *err);
void process_filter_close(struct process_filter *filter);

int process_filter_follow(struct process_filter *filter, int32_t pid, struct ptmod_error *err);

/* Passes on the clock and, unless @from_exec, what the processes have mapped already. */
int process_filter_begin(struct process_filter *filter, bool from_exec, struct ptmod_error *err);

/* From its return on, process_filter_drain() leaves the consumers and the events alone. */
void process_filter_end(struct process_filter *filter);

/* Passes on all that has happened so far. Any thread may call this. */
int process_filter_drain(struct process_filter *filter, struct ptmod_error *err);

/* Says that other records of code have been lost from @since on, and starts afresh. */
int process_filter_lose(struct process_filter *filter, uint64_t since, struct ptmod_error *err);

/* Passes on what the process has mapped between those addresses now. */
int process_filter_reread(struct process_filter *filter, int32_t pid, uint64_t start, uint64_t end,
			  struct ptmod_error *err);

/*
 * Call this often, from one thread, and when @hotplug_fd is readable. A CPU that comes online has
 * no event, so after hotplug or a suspend it renews them, and reports a loss since the last call.
 */
int process_filter_check_cpus(struct process_filter *filter, bool suspended,
			      struct ptmod_error *err);

#endif
