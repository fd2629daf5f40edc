/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* Passes on the sideband of the processes that are traced, and of no others. */
#ifndef PTMOD_CAPTURE_PROCESS_FILTER_H
#define PTMOD_CAPTURE_PROCESS_FILTER_H

#include <pthread.h>

#include "capture/perf_sideband.h"
#include "capture/consumer.h"
#include "util/map.h"

struct watch {
	const struct sinks *sinks;
	bool everyone, children;

	pthread_mutex_t lock;
	struct events events;
	struct map followed; /* by pid; 0 once the number has gone to a stranger */
	int hotplug_fd; /* readable when a device comes or goes; or -1 */
	bool begun;
};

void watch_init(struct watch *watch, const struct sinks *sinks);
int watch_open(struct watch *watch, size_t nr_cpus, uint32_t tsc_khz, bool kernel,
	       struct ptmod_error *err);
void watch_close(struct watch *watch);

int watch_follow(struct watch *watch, int32_t pid, struct ptmod_error *err);

/* Passes on the clock and, unless @from_exec, what the processes have mapped already. */
int watch_begin(struct watch *watch, bool from_exec, struct ptmod_error *err);

/* From its return on, watch_drain() leaves the sinks and the events alone. */
void watch_end(struct watch *watch);

/* Passes on all that has happened so far. Any thread may call this. */
int watch_drain(struct watch *watch, struct ptmod_error *err);

/* Empties @hotplug_fd, and tells whether a CPU has come online. */
bool watch_saw_new_cpu(const struct watch *watch);

/* After CPU hotplug or suspend: renews the events, and makes up for what they missed. */
int watch_renew(struct watch *watch, struct ptmod_error *err);

#endif
