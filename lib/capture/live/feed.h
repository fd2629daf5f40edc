/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* Cuts the readers' streams into buffers that decode on their own, and queues those. */
#ifndef PTMOD_CAPTURE_LIVE_FEED_H
#define PTMOD_CAPTURE_LIVE_FEED_H

#include <pthread.h>

#include "recording/trace.h"

/* A span, or the part of one that starts at a PSB. Its bytes may reach past @to, into the next. */
struct stretch {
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
	VEC(struct stretch) stretches;
};

/* One stream. Only its reader touches it, but for @free and @settled_ns. */
struct lane {
	int32_t cpu;
	struct buffer *buffers, *free, *filling;
	uint64_t offset; /* in the stream */
	uint64_t due_ns; /* when @filling is to be queued, full or not */
	uint64_t idle_ns; /* when the reader last had nothing more */
	uint64_t settled_ns; /* every span that had ended by then has been queued */
	bool in_span;
};

struct feed {
	size_t buffer_size, buffers_per_lane;
	bool prompt; /* queue buffers as soon as a reader is idle, and keep @settled_ns */
	VEC(struct lane) lanes;

	pthread_mutex_t lock;
	pthread_cond_t filled, freed;
	struct buffer *first, *last; /* the queue */
	bool closed;
	uint64_t news; /* counts changes to the queue and to @settled_ns */
	uint64_t buffers_filled, waits, wait_ns;
};

void feed_init(struct feed *feed, size_t buffer_size, size_t buffers_per_lane);
void feed_fini(struct feed *feed);

/* The readers' side; lanes are added before all else. Each int is 0 or -ENOMEM. */
int feed_add_lane(struct feed *feed, int32_t cpu);
int feed_begin(struct feed *feed, uint32_t stream, const struct trace_span *span,
	       const struct ptmod_cpu *setup);
int feed_bytes(struct feed *feed, uint32_t stream, const uint8_t *bytes, size_t size);
void feed_end(struct feed *feed, uint32_t stream, uint64_t tsc);
/* Queues a buffer that has been filling for long, so that results keep up with a quiet CPU. */
int feed_idle(struct feed *feed, uint32_t stream);
/* The stream has ended. Other readers may need buffers that would wait for its news for ever. */
void feed_done(struct feed *feed, uint32_t stream);
/* Once the readers are done: queues what is left. */
void feed_close(struct feed *feed);

/* The workers' side. This waits for a full buffer, and returns NULL after the last. */
struct buffer *feed_take(struct feed *feed);
void feed_give_back(struct feed *feed, struct buffer *buffer);

#endif
