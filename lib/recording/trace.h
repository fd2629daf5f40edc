/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* The model of a trace that every reader fills, and all that the decoder knows of a file. */
#ifndef PTMOD_RECORDING_TRACE_H
#define PTMOD_RECORDING_TRACE_H

#include <ptmod/trace.h>

#include "sideband/sideband.h"
#include "util/bytes.h"

/* Why trace is missing before a span. */
enum trace_loss {
	TRACE_LOSS_NONE,
	TRACE_LOSS_RING_FULL,
	TRACE_LOSS_HARDWARE, /* RTIT_STATUS.Error */
	TRACE_LOSS_OFFLINE, /* hotplug or suspend */
	TRACE_LOSS_FILE, /* a damaged or missing chunk */
	TRACE_LOSS_SIDEBAND, /* lost records: whose trace this is cannot be told */
	TRACE_LOSS_PAUSED, /* by an aux-action of perf's */
	TRACE_LOSS_OTHER_CPU, /* the thread ran on one that was not traced */
	TRACE_LOSS_VMX,
	TRACE_LOSS_NO_MEMORY, /* for a ring */
	TRACE_LOSS_LENT, /* the black box stood aside for another trace, or for its reader */
	TRACE_LOSS_OVERWRITTEN, /* in the black box, on a CPU whose ring has moved on */
	TRACE_LOSSES,
};

/*
 * An unbroken stretch of a stream. Decoding starts afresh at its first PSB, and its last packet
 * may be cut. A span of size 0 carries a loss that no trace follows.
 */
struct trace_span {
	uint64_t offset, size; /* in the stream */
	uint64_t tsc; /* a whole host TSC at or just before its start, or 0 */
	uint64_t end_tsc; /* the same at or just after its end, or 0 */
	uint64_t lost_bytes; /* before it, as far as they were counted */
	int32_t pid, tid;
	uint32_t setup; /* index into ptmod_trace.setups */
	uint8_t loss; /* enum trace_loss */
	bool starts_midway; /* the bytes before its first PSB are no loss: a snapshot */
};

/* The output of one CPU, or of one thread. */
struct trace_stream {
	int32_t cpu; /* or -1 */
	VEC(struct trace_span) spans; /* in order, not overlapping */
};

/* A reader's scratch space. Each thread has its own; a zeroed one is empty. */
struct trace_buffer {
	VEC(uint8_t) bytes;
};

struct ptmod_trace {
	VEC(struct trace_stream) streams;
	VEC(struct ptmod_cpu) setups;
	struct image *image;
	/* Of a slice, whose trace reaches a little further, but without its code. Else 0 and empty. */
	uint64_t from_tsc, to_tsc;
	struct byte_writer slice_start;
};

/*
 * Points *@bytes at @size bytes of a stream, all inside one span. They stay valid until @buffer
 * is next used. Threads may call this at once. -EBADMSG means that the file is damaged there,
 * which costs only those bytes; trace_extent() tells how many.
 */
int trace_read(const struct ptmod_trace *trace, uint32_t stream, uint64_t offset, size_t size,
	       struct trace_buffer *buffer, const uint8_t **bytes, struct ptmod_error *err);

/* The stream offset at which the stored chunk that holds @offset ends. */
uint64_t trace_extent(const struct ptmod_trace *trace, uint32_t stream, uint64_t offset);

void trace_buffer_free(struct trace_buffer *buffer);

/* Keeps a time window, whose end may be 0 for none, within that of a slice. */
static inline void trace_narrow_time(const struct ptmod_trace *trace, uint64_t *from_tsc,
				     uint64_t *to_tsc)
{
	*from_tsc = max_u64(*from_tsc, trace->from_tsc);
	if (trace->to_tsc && (!*to_tsc || *to_tsc > trace->to_tsc))
		*to_tsc = trace->to_tsc;
}

/* Whether a filter's process or thread ID, which is 0 for all, selects @id. */
static inline bool id_is_wanted(int32_t wanted, int32_t id)
{
	return !wanted || id == (wanted == PTMOD_IDLE_TASK ? 0 : wanted);
}

#endif
