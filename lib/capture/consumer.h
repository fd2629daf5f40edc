/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* Where trace and sideband go: to a file, to a live decoder, or to both. */
#ifndef PTMOD_CAPTURE_CONSUMER_H
#define PTMOD_CAPTURE_CONSUMER_H

#include "recording/trace.h"
#include "sideband/sideband.h"

struct code_event;

/* Streams count from 0. One thread at a time calls for each, and any may pass sideband. */
struct consumer_ops {
	/* Once for each stream, in order, before all else. */
	int (*add_stream)(void *state, int32_t cpu, struct ptmod_error *err);
	/* Once, if the kernel is traced. Changes to its code are being collected by then. */
	int (*add_kernel)(void *state, struct ptmod_error *err);
	/* @span's offset, size, end_tsc and setup are not filled in. */
	int (*begin)(void *state, uint32_t stream, const struct trace_span *span,
		     const struct ptmod_cpu *setup, struct ptmod_error *err);
	int (*bytes)(void *state, uint32_t stream, const uint8_t *bytes, size_t size,
		     struct ptmod_error *err);
	int (*end)(void *state, uint32_t stream, uint64_t tsc, struct ptmod_error *err);
	/* A SIDEBAND_SWITCH, ahead of the bytes. Without this op, each span has one thread. */
	int (*switched)(void *state, uint32_t stream, const struct sideband *record,
			struct ptmod_error *err);
	/* The stream has nothing more for now. */
	int (*idle)(void *state, uint32_t stream, struct ptmod_error *err);
	/* The stream's reader has ended, perhaps long before the others do. */
	int (*done)(void *state, uint32_t stream, struct ptmod_error *err);
	int (*sideband)(void *state, const struct sideband *record, struct ptmod_error *err);
	/* The task runs on when this returns. All sideband from before it has been passed. */
	int (*code_event)(void *state, const struct code_event *event, struct ptmod_error *err);
};

struct consumer {
	const struct consumer_ops *ops;
	void *state;
};

struct consumers {
	struct consumer at[4];
	size_t len;
};

/* Calls @op of each consumer that has it until one fails, and yields that error or 0. */
#define consumers_call(list, op, ...)                                                           \
	({                                                                                      \
		const struct consumer *consumer_ = (list)->at, *end_ = consumer_ + (list)->len; \
		int status_ = 0;                                                                \
		for (; consumer_ < end_ && !status_; consumer_++)                               \
			status_ = consumer_->ops->op ?                                          \
					  consumer_->ops->op(consumer_->state, __VA_ARGS__) :   \
					  0;                                                    \
		status_;                                                                        \
	})

#endif
