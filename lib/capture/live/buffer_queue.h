/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* Cuts the readers' streams into buffers that decode on their own, and queues those. */
#ifndef PTMOD_CAPTURE_LIVE_BUFFER_QUEUE_H
#define PTMOD_CAPTURE_LIVE_BUFFER_QUEUE_H

#include "recording/trace.h"
#include "util/history.h"
#include "util/thread_pool.h"

/* A span, or the part of one that starts at a PSB. Its bytes may reach past @to, into the next. */
struct span_part {
	struct trace_span span;
	struct ptmod_cpu setup;
	size_t start; /* in the buffer */
	uint64_t to; /* in the stream */
	uint64_t seen_ns; /* when the reader came upon the span */
	bool continued; /* the span began in an earlier buffer */
};

struct buffer {
	struct buffer *next;
	uint32_t stream;
	VEC(uint8_t) bytes;
	VEC(struct span_part) parts;
	struct history switches; /* of the parts that are TRACE_TID_BY_TIME */
};

/* One stream. Only its reader touches it, but for @free and @settled_ns. */
struct producer {
	int32_t cpu;
	struct buffer *buffers, *free, *filling;
	struct history switches; /* that bear on @filling, or on what is to come */
	uint64_t offset; /* in the stream */
	uint64_t due_ns; /* when @filling is to be queued, full or not */
	uint64_t idle_ns; /* when the reader last had nothing more */
	uint64_t settled_ns; /* every span that had ended by then has been queued */
	bool in_span;
};

struct buffer_queue {
	size_t buffer_size, nr_buffers;
	bool prompt; /* queue buffers as soon as a reader is idle, and keep @settled_ns */
	VEC(struct producer) producers;

	/* Its lock guards what follows, and each producer's @free and @settled_ns. */
	struct thread_pool pool;
	pthread_cond_t freed; /* readers wait here for a buffer */
	struct buffer *first, *last; /* the queue */
	uint64_t generation; /* counts changes to the queue and to @settled_ns */
	uint64_t buffers_filled, waits, wait_ns;
};

void buffer_queue_init(struct buffer_queue *queue, size_t buffer_size, size_t nr_buffers,
		       thread_pool_work work, void *arg);
void buffer_queue_fini(struct buffer_queue *queue);

/* The readers' side; producers are added before all else. Each int is 0 or -ENOMEM. */
int buffer_queue_add_producer(struct buffer_queue *queue, int32_t cpu);
int buffer_queue_begin(struct buffer_queue *queue, uint32_t stream, const struct trace_span *span,
		       const struct ptmod_cpu *setup);
int buffer_queue_bytes(struct buffer_queue *queue, uint32_t stream, const uint8_t *bytes,
		       size_t size);
int buffer_queue_switch(struct buffer_queue *queue, uint32_t stream, const struct sideband *record);
void buffer_queue_end(struct buffer_queue *queue, uint32_t stream, uint64_t tsc);
/* Queues a buffer that has been filling for long, so that results keep up with a quiet CPU. */
int buffer_queue_idle(struct buffer_queue *queue, uint32_t stream);
/* The stream has ended. Other readers may need buffers that would wait for it for ever. */
void buffer_queue_done(struct buffer_queue *queue, uint32_t stream);
/* Once the readers are done: queues what is left, and waits for the workers. */
void buffer_queue_close(struct buffer_queue *queue);

/* The workers' side. Taking needs the lock, and may give NULL; giving back takes it itself. */
struct buffer *buffer_queue_take(struct buffer_queue *queue);
void buffer_queue_give_back(struct buffer_queue *queue, struct buffer *buffer);

#endif
