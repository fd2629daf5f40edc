/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* The trace in perf.data: buffers scattered through the file, joined into streams and spans. */
#ifndef PTMOD_RECORDING_PERF_AUXTRACE_H
#define PTMOD_RECORDING_PERF_AUXTRACE_H

#include "recording/perf/file.h"

#define AUX_MAX_BUFFERS (2 << 20)
#define AUX_MAX_LOSSES (1 << 20)

struct aux_buffer {
	uint64_t file_offset, size;
	uint64_t ring_offset;
	uint64_t reference; /* the TSC when perf copied it */
	uint64_t offset; /* in the stream */
	uint64_t trimmed; /* bytes before @file_offset that an earlier snapshot has */
};

/* The kernel's word that the ring had got this far at this time. */
struct aux_mark {
	uint64_t ring_offset, tsc;
	int32_t pid, tid;
};

/* All that one ring held: a CPU's, or with cpu -1 a thread's. */
struct aux_queue {
	int32_t cpu, tid;
	VEC(struct aux_buffer) buffers;
	VEC(struct aux_mark) losses;
	struct aux_mark last_mark;
	bool cut; /* the file ends inside its last buffer */
	uint64_t snapshot; /* the number of the last one that it had a part in */
	/* Whose trace it is, or TRACE_TID_BY_TIME. */
	int32_t owner_pid, owner_tid;
	bool shared; /* several tasks have had a part in it */
};

struct aux {
	const struct trace_file *file;
	VEC(struct aux_queue) queues; /* after aux_publish(), one for each stream */
	struct map queue_index;
	size_t nr_buffers, nr_losses;
};

/* Finds or adds a queue. It may move at the next call. */
int aux_queue(struct aux *aux, int32_t cpu, int32_t tid, struct aux_queue **queue,
	      struct ptmod_error *err);
int aux_add_buffer(struct aux *aux, struct aux_queue *queue, const struct aux_buffer *buffer,
		   struct ptmod_error *err);
int aux_add_mark(struct aux *aux, struct aux_queue *queue, struct aux_mark mark, bool loss,
		 struct ptmod_error *err);

/* Adds the streams and spans to @trace. */
int aux_publish(struct aux *aux, struct ptmod_trace *trace, uint32_t setup, bool snapshots,
		struct ptmod_error *err);

int aux_read(const struct aux *aux, uint32_t stream, uint64_t offset, void *to, size_t size,
	     struct ptmod_error *err);
void aux_free(struct aux *aux);

/* Finds the first PSB of @range that starts at or after @from. Both are file offsets. */
bool aux_find_psb(const struct trace_file *file, struct perf_section range, uint64_t *from);

/*
 * If snapshot @next begins with the end of @previous, trims both so that they join. One that the
 * file's end has @cut may have nothing new.
 */
bool aux_join_snapshots(const struct trace_file *file, struct aux_buffer *previous,
			struct aux_buffer *next, bool cut);

#endif
