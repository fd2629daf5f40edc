/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* All of an open trace. Only this directory sees more than struct ptmod_trace. */
#ifndef PTMOD_RECORDING_MODEL_H
#define PTMOD_RECORDING_MODEL_H

#include <pthread.h>

#include "recording/reader.h"
#include "util/history.h"
#include "util/pool.h"

#define TRACE_MAX_SETUPS (1 << 20)
#define TRACE_MAX_THREADS (1 << 20)
#define TRACE_MAX_RECORDS (8 << 20)
#define TRACE_MAX_FACTS 1024
#define TRACE_MAX_WARNINGS 100

struct warnings {
	pthread_mutex_t lock;
	char *texts[TRACE_MAX_WARNINGS];
	size_t len;
};

struct model {
	struct ptmod_trace trace;
	const struct trace_reader *reader;
	void *state;
	struct trace_file file;
	struct pool pool;
	struct warnings *warnings;
	size_t nr_spans, nr_records;

	struct ptmod_trace_info info;
	VEC(struct ptmod_stream) streams;
	VEC(size_t) spans_counted; /* of each stream, in the totals */
	VEC(struct ptmod_thread) threads;
	struct map thread_index;
	struct histories names; /* by tid */
	struct histories parents; /* by tid: the thread whose name it was born with */
	VEC(struct ptmod_snapshot) snapshots;
	VEC(struct ptmod_fact) facts;
	struct sideband clock; /* type 0 if there is none */
};

static inline struct model *model_of(const struct ptmod_trace *trace)
{
	return (struct model *)trace;
}

/* -E2BIG, with a message that the file has more than @limit of @what. */
int model_too_many(const struct model *model, const char *what, size_t limit,
		   struct ptmod_error *err);

/* Adds the spans that came since the last call to the totals of streams and threads. */
int model_count_spans(struct model *model, struct ptmod_error *err);

/* Finds or adds a thread, and returns its index. */
int model_thread(struct model *model, int32_t pid, int32_t tid, struct ptmod_error *err);

/* Fills a trace with one stream of raw bytes, from memory or else from its file. */
int raw_open(struct ptmod_trace *trace, void **state, const void *bytes, uint64_t size,
	     const struct ptmod_trace_opts *opts, struct ptmod_error *err);

#endif
