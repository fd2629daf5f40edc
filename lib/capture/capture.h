/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* The state of one recording, which the files of this folder share. */
#ifndef PTMOD_CAPTURE_CAPTURE_H
#define PTMOD_CAPTURE_CAPTURE_H

#include "capture/command.h"
#include "capture/file_consumer.h"
#include "capture/guest/guest_consumer.h"
#include "capture/kvm_events.h"
#include "capture/output_file.h"
#include "capture/filter_symbols.h"
#include "capture/driver_config.h"
#include "capture/spans.h"
#include "capture/process_filter.h"

/* One CPU's ring, and the thread that empties it. A flight recorder has no such threads. */
struct ring {
	struct ptmod_capture *capture;
	int fd;
	struct ptmod_ring_control *control;
	struct ring_view view;
	struct spans spans;
	uint64_t begin_tsc; /* of the last span that was seen ahead of its bytes */
	pthread_t reader;
	bool reading;
};

/* The ranges and triggers, by file and offset. */
struct marks {
	struct places places;
	struct ptmod_ranges ranges;
	struct ptmod_triggers triggers;
	const char *names[PTMOD_MAX_TRIGGERS];
	bool at_end; /* take a snapshot when the recording ends */
};

struct exits {
	struct kvm_events *events; /* NULL if none are collected */
	struct kvm_store store;
	VEC(int32_t) pids;
};

struct ptmod_capture {
	struct ptmod_capture_opts opts;
	struct capture_plan plan;
	struct marks marks;
	struct device device;
	struct command command;
	struct output output;
	struct ptmod_error misnamed; /* why that could not be given its name */
	struct file_sink file;
	struct guest_sink *guests; /* or NULL */
	struct sinks sinks;
	struct watch watch;
	struct exits exits;
	VEC(struct ring) rings;
	uint64_t file_bytes;
	struct ptmod_status last_status; /* the driver's, once finished */
	bool begun, finished;

	/* The monitor passes on sideband, saves snapshots and ends the recording. */
	pthread_t monitor;
	bool monitoring;
	bool prompt; /* a sink waits to hear that the rings are empty */
	int wake_fd; /* eventfds: the monitor has a request, */
	int drain_fd; /* the readers are to take what is left, */
	int ended_fd; /* and there is nothing more to wait for */
	uint32_t requests; /* REQUEST_* */
	bool halted; /* tracing has stopped for good */
	uint64_t snapshots;
	int32_t crashed_pid; /* of the last snapshot that a crash set off */

	pthread_mutex_t lock; /* of what follows */
	struct ptmod_error failure; /* the first that a thread met */
	struct map vm_generations; /* of the memory maps that have been passed on */
};

#define REQUEST_QUIT 0x1
#define REQUEST_HALT 0x2

/*
 * capture.c: the two halves of ptmod_capture_open(). @tap, which may be NULL, is a second sink;
 * it is not called before capture_prepare().
 */
int capture_open(struct ptmod_capture **result, const struct ptmod_capture_opts *opts,
		 const struct capture_sink *tap, struct ptmod_error *err);
int capture_prepare(struct ptmod_capture *capture, struct ptmod_error *err);
/* The first half of ptmod_capture_finish(): all trace has reached the sinks, which stay open. */
void capture_stop_threads(struct ptmod_capture *capture);

/* notes.c */
__printf(2, 3) void capture_notify(const struct ptmod_capture *capture, const char *format, ...);
/* The same, and the recording keeps it. */
__printf(2, 3) void capture_warn(const struct ptmod_capture *capture, const char *format, ...);
int capture_add_facts(const struct ptmod_capture *capture, struct ptmod_error *err);

/* marks.c */
int marks_find(struct ptmod_capture *capture, struct ptmod_error *err);
int marks_set(struct ptmod_capture *capture, struct ptmod_error *err);

/* ring.c */
int rings_open(struct ptmod_capture *capture, struct ptmod_error *err);
int rings_start_readers(struct ptmod_capture *capture, struct ptmod_error *err);
void rings_stop_readers(struct ptmod_capture *capture);
int rings_save_snapshot(struct ptmod_capture *capture, struct ptmod_error *err);
/* Their counts stay. */
void rings_close(struct ptmod_capture *capture);

/* guest.c */
int guest_open_sink(struct ptmod_capture *capture, struct ptmod_error *err);
/* Passes on a PTMOD_RECORD_VM, and the VM's memory map if that is new. */
int guest_note_entry(struct ring *ring, const struct ptmod_record *record, struct ptmod_error *err);

/* exits.c: without KVM, these do nothing. */
int exits_open(struct ptmod_capture *capture, struct ptmod_error *err);
int exits_close(struct ptmod_capture *capture, struct ptmod_error *err);

/* freeze.c: saves what a trigger froze. Returns 1 if the recording is to end with that. */
int freeze_handle(struct ptmod_capture *capture, struct ptmod_error *err);
int freeze_at_end(struct ptmod_capture *capture, struct ptmod_error *err);

/* monitor.c */
int monitor_start(struct ptmod_capture *capture, struct ptmod_error *err);
void monitor_request(struct ptmod_capture *capture, uint32_t request);
/* Keeps the first error for ptmod_capture_finish(), and ends the recording. */
void monitor_fail(struct ptmod_capture *capture, const struct ptmod_error *err);
void monitor_stop(struct ptmod_capture *capture);

static inline bool capture_is_flight(const struct ptmod_capture *capture)
{
	return capture->plan.config.mode == PTMOD_MODE_FLIGHT;
}

static inline bool capture_has_kernel(const struct ptmod_capture *capture)
{
	return capture->plan.config.flags & PTMOD_F_KERNEL;
}

/* All zero if the driver does not answer. */
static inline struct ptmod_status capture_driver_status(const struct ptmod_capture *capture)
{
	struct ptmod_status status = { .size = sizeof(status) };

	device_call(&capture->device, PTMOD_IOC_GET_STATUS, &status);
	return status;
}

#endif
