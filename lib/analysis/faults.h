/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* Which of a thread's signals its death is to be blamed on. */
#ifndef PTMOD_ANALYSIS_FAULTS_H
#define PTMOD_ANALYSIS_FAULTS_H

#include <ptmod/calls.h>

/* Where a thread's trace ends, in user mode. */
struct thread_end {
	const struct ptmod_trace *trace;
	int32_t tid;
	uint64_t until_tsc; /* later signals do not count */
	uint64_t last_tsc; /* of its last instruction */
	uint64_t syscall_next_ip; /* if that was a system call, the address after it; else 0 */
	const struct ptmod_frame *frames; /* the outermost first */
	size_t nr_frames;
};

bool faults_any_caught(const struct ptmod_trace *trace);

/* The signal that it took with no instruction after, or NULL. */
const struct ptmod_signal *faults_last_signal(const struct thread_end *end);

/* The first caught fault that it never got past, or NULL. */
const struct ptmod_signal *faults_blame(const struct thread_end *end);

#endif
