/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* All of an open trace. The decoder sees only its first member, struct ptmod_trace. */
#ifndef PTMOD_RECORDING_TRACE_PRIVATE_H
#define PTMOD_RECORDING_TRACE_PRIVATE_H

#include "image/builder.h"
#include "recording/marks.h"
#include "recording/reader.h"
#include "recording/task_log.h"
#include "recording/turns.h"
#include "util/history.h"
#include "util/pool.h"

#define TRACE_MAX_SETUPS (1 << 20)
#define TRACE_MAX_THREADS (1 << 20)
#define TRACE_MAX_RECORDS (8 << 20)
#define TRACE_MAX_FACTS 1024

struct trace_private {
	struct ptmod_trace trace;
	const struct trace_reader *reader;
	void *state;
	struct trace_file file;
	struct pool pool;
	struct warnings warnings;
	size_t nr_spans, nr_records;
	uint64_t content_bytes; /* of a recording, without its holes; the limits grow with it */

	struct ptmod_trace_info info;
	VEC(struct ptmod_stream) streams;
	VEC(size_t) spans_counted; /* of each stream, in the totals */
	VEC(struct ptmod_thread) threads;
	struct map thread_index;
	struct histories names; /* by tid */
	struct histories parents; /* by tid: the thread whose name it was born with */
	VEC(struct ptmod_snapshot) snapshots;
	VEC(struct ptmod_signal) signals;
	VEC(struct ptmod_kernel_stop) stops;
	VEC(struct ptmod_fact) facts;
	struct marks marks;
	struct task_log task_log;
	struct turns turns;
	struct map waits; /* by thread and end: their ticks */
	struct sideband clock; /* type 0 if there is none */
};

static inline struct trace_private *trace_private(const struct ptmod_trace *trace)
{
	return (struct trace_private *)trace;
}

static inline size_t trace_limit(const struct trace_private *priv, size_t least)
{
	return limit_for_size(priv->content_bytes, least);
}

/* Adds the spans that came since the last call to the totals of streams and threads. */
int trace_count_spans(struct trace_private *priv, struct ptmod_error *err);

/* Finds or adds a thread, and returns its index. */
int trace_find_thread(struct trace_private *priv, int32_t pid, int32_t tid,
		      struct ptmod_error *err);

/* Fills a trace with one stream of raw bytes, from memory or else from its file. */
int raw_open(struct ptmod_trace *trace, void **state, const void *bytes, uint64_t size,
	     const struct ptmod_trace_opts *opts, struct ptmod_error *err);

#endif
