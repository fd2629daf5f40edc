/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* The end of a thread: its stack, and its last calls and instructions. */
#ifndef PTMOD_CRASH_H
#define PTMOD_CRASH_H

#include <ptmod/calls.h>

#define PTMOD_CRASH_MAX_HISTORY 100000

/*
 * If the thread never got past a fault that a handler caught, end at that fault. In the kernel, end
 * before the driver that stopped the trace.
 */
#define PTMOD_CRASH_AT_FAULT 0x1

struct ptmod_crash_opts {
	size_t size;
	uint32_t nr_calls, nr_instructions; /* how many to keep; a call and its return are two */
	bool user_only; /* leave out the kernel, which goes on for long after a program's fault */
	uint64_t flags; /* PTMOD_CRASH_* */
	int32_t pid, tid; /* if not 0, choose among these; unlike a filter, this can use an index */
	/* End at this one, from ptmod_trace_kernel_stop(), in the lane that it found running. */
	const struct ptmod_kernel_stop *stop;
};

struct ptmod_crash {
	const struct ptmod_context *context;
	uint64_t tsc;
	/* The instruction that faulted or was next, if @interrupted; else the last that ran. */
	uint64_t ip;
	uint32_t mapping; /* 0 if no code is known there */
	bool interrupted;
	const struct ptmod_block *fault; /* the bytes at @ip if @interrupted, or NULL */
	uint64_t last_ip; /* the last instruction that ran */
	uint32_t last_mapping;
	size_t nr_frames, nr_calls, nr_instructions;
	const struct ptmod_signal *signal; /* that the thread took here, or NULL */
	uint64_t end_tsc; /* if this is a caught fault, when the thread last ran after it; else 0 */
	const struct ptmod_kernel_stop
		*stop; /* that of the options, if the trace has that moment */
};

/*
 * The threads that may have died in the handler of a fault, the latest first: try each with
 * PTMOD_CRASH_AT_FAULT. Only those of @pid count, unless that is 0. Returns how many it put in @tids.
 */
PTMOD_API size_t ptmod_crash_suspects(const struct ptmod_trace *trace, int32_t pid, int32_t *tids,
				      size_t room);

/*
 * Runs @calls, which must outlive the result, and takes the lane that ran last: choose a thread
 * in the options of @calls. Fails with -ENODATA if none did.
 */
PTMOD_API int ptmod_crash_find(struct ptmod_crash **crash, struct ptmod_calls *calls,
			       const struct ptmod_crash_opts *opts, struct ptmod_error *err);

/* Each returns NULL past the last. Frames count from the innermost, the others from the oldest. */
PTMOD_API const struct ptmod_frame *ptmod_crash_frame(const struct ptmod_crash *crash,
						      size_t index);
PTMOD_API const struct ptmod_call *ptmod_crash_call(const struct ptmod_crash *crash, size_t index);

/* A step of one block of one instruction, which lasts until the next call. */
PTMOD_API const struct ptmod_step *ptmod_crash_instruction(struct ptmod_crash *crash, size_t index);

PTMOD_API void ptmod_crash_free(struct ptmod_crash *crash);

#endif
