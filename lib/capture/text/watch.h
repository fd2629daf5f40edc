/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* Records user code that changes in memory, as SIDEBAND_COPY. Threads may call at once. */
#ifndef PTMOD_CAPTURE_TEXT_WATCH_H
#define PTMOD_CAPTURE_TEXT_WATCH_H

#include "capture/process_filter.h"

struct text_watch;

struct text_watch_opts {
	int log_fd; /* from PTMOD_IOC_OPEN_TEXT; the watch closes it */
	uint64_t clock_ticks; /* between two timing packets; 0 if only PSBs tell the time */
	struct process_filter *processes; /* its consumers get the records */
	void (*fail)(void *arg, const struct ptmod_error *err); /* called on the watch's thread */
	void *arg;
};

/* The watch must be among the consumers, to learn of processes. */
extern const struct consumer_ops text_watch_consumer_ops;

int text_watch_open(struct text_watch **opened, const struct text_watch_opts *opts,
		    struct ptmod_error *err);

/* Copies what the processes have now, and goes on watching them. Due before tracing starts. */
int text_watch_start(struct text_watch *watch, struct ptmod_error *err);

/* These take NULL. After the first, the consumers have all that they need for the trace so far. */
int text_watch_sync(struct text_watch *watch, struct ptmod_error *err);
int text_watch_stop(struct text_watch *watch, struct ptmod_error *err);
void text_watch_close(struct text_watch *watch);

#endif
