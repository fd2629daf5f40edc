/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/*
 * The state of one recording, which the files of this folder share. The caller's thread sets it up
 * before it starts the monitor and the readers, and takes it down after it has joined them.
 */
#ifndef PTMOD_CAPTURE_STATE_H
#define PTMOD_CAPTURE_STATE_H

#include <semaphore.h>

#include "capture/command.h"
#include "capture/driver_config.h"
#include "capture/file_consumer.h"
#include "capture/filter_symbols.h"
#include "capture/guest_consumer.h"
#include "capture/kvm_events.h"
#include "capture/output_file.h"
#include "capture/process_filter.h"
#include "capture/relocate/relocator.h"
#include "capture/spans.h"
#include "capture/task_records.h"
#include "capture/text/watch.h"

/* One CPU's ring, and the thread that empties it. A flight recorder has no such threads. */
struct ring {
	struct ptmod_capture *capture;
	int fd;
	struct ptmod_ring_control *control;
	struct ring_view view;
	struct spans spans;
	struct task_records task_records;
	uint64_t begin_tsc; /* of the last span that was seen ahead of its bytes */
	uint32_t vm; /* that it enters, if any */
	pthread_t reader;
	sem_t started; /* posted once the reader runs */
	bool reading;
};

/* The ranges and triggers, by file and offset. */
struct filters {
	struct filter_symbols symbols;
	struct ptmod_ranges ranges;
	struct ptmod_triggers triggers;
	const char *names[PTMOD_MAX_TRIGGERS];
	uint32_t marks[PTMOD_MAX_TRIGGERS]; /* enum sideband_mark_kind, of those for stacks */
	bool is_go[PTMOD_MAX_TRIGGERS]; /* its function takes arguments as Go's do */
	uint32_t nr_optional; /* the last triggers, which nobody asked for */
	bool at_end; /* take a snapshot when the recording ends */
};

struct exits {
	struct kvm_events *events; /* NULL if none are collected */
	struct kvm_store store;
	VEC(int32_t) pids;
};

/* The thread that has code copied while tasks wait. The rest is valid only while it is @serving. */
struct notices {
	pthread_t thread;
	int fd, quit_fd;
	bool serving;
};

struct ptmod_capture {
	struct ptmod_capture_opts opts;
	struct driver_config driver;
	struct filters filters;
	struct device device;
	struct command command;
	struct output_file output;
	struct ptmod_error misnamed; /* why that could not be given its name */
	struct file_consumer file;
	struct guest_consumer *guests; /* or NULL */
	struct text_watch *text; /* or NULL */
	struct relocator *relocator; /* or NULL; once the command runs, the monitor stops it */
	struct consumers consumers;
	struct process_filter processes;
	struct exits exits;
	struct notices notices;
	VEC(struct ring) rings;
	uint64_t file_bytes;
	struct ptmod_status last_status; /* the driver's, once finished */
	bool begun, finished;

	/* The monitor passes on sideband, saves snapshots and ends the recording. */
	pthread_t monitor;
	bool monitoring;
	bool prompt; /* a consumer waits to hear that the rings are empty */
	int wake_fd; /* eventfds: the monitor has a request, */
	int drain_fd; /* the readers are to take what is left, */
	int ended_fd; /* and there is nothing more to wait for */
	uint32_t requests; /* REQUEST_*; atomic, and never cleared */
	bool halted; /* tracing has stopped for good; only the monitor writes this */
	uint64_t snapshots; /* the same; others only show it, so it needs no ordering */
	int32_t crashed_pid; /* of the last snapshot that a crash set off */
	uint64_t oops_tsc; /* of the last that was passed on */

	pthread_mutex_t lock; /* guards what follows; taken before the locks of the consumers */
	struct ptmod_error failure; /* the first that a thread met */
};

#define REQUEST_QUIT 0x1
#define REQUEST_HALT 0x2

/* Any thread may call these. */
void capture_request(struct ptmod_capture *capture, uint32_t request);
/* Keeps the first error for ptmod_capture_finish(), and ends the recording. */
void capture_fail(struct ptmod_capture *capture, const struct ptmod_error *err);
bool capture_has_failed(struct ptmod_capture *capture);

static inline bool capture_is_flight(const struct ptmod_capture *capture)
{
	return capture->driver.config.mode == PTMOD_MODE_FLIGHT;
}

static inline bool capture_has_kernel(const struct ptmod_capture *capture)
{
	return capture->driver.config.flags & PTMOD_F_KERNEL;
}

/* All zero if the driver does not answer. */
static inline struct ptmod_status capture_driver_status(const struct ptmod_capture *capture)
{
	struct ptmod_status status = { .size = sizeof(status) };

	device_call(&capture->device, PTMOD_IOC_GET_STATUS, &status);
	return status;
}

#endif
