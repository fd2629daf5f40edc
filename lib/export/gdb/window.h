/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* Which process is served, and which stretch of time of each of its threads. */
#ifndef PTMOD_EXPORT_GDB_WINDOW_H
#define PTMOD_EXPORT_GDB_WINDOW_H

#include <ptmod/gdb.h>

#include "util/vec.h"

struct thread_window {
	int32_t pid, tid;
	uint64_t began, ended; /* about when it has trace; the second lies in the time asked for */
	uint64_t from_tsc, to_tsc; /* holds its last instructions, and perhaps a few more */
	unsigned int rank; /* the higher, the likelier it is the one that the user means */
};

struct windows {
	VEC(struct thread_window) threads; /* gdb starts in the first */
	uint32_t nr_processes, nr_left_out;
	int32_t signal; /* that killed the first */
};

/* Whether @step is a fault or an interrupt in user mode, and so tells the next instruction. */
static inline bool is_interruption(const struct ptmod_step *step)
{
	const struct ptmod_event *event = step->event;

	return event && !is_kernel_address(event->ip) &&
	       (event->type == PTMOD_EVENT_ASYNC_DISABLED || event->type == PTMOD_EVENT_INTERRUPT);
}

/* Decodes backwards from each thread's end, until it has @limit instructions of it. */
int windows_find(struct windows *windows, struct ptmod_trace *trace,
		 const struct ptmod_decode_opts *opts, uint64_t limit, struct ptmod_error *err);

#endif
