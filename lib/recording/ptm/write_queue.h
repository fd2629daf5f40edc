/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/*
 * Chunks on their way to the file, with the threads that pack them. Each stream
 * that has trace has a queue, and one more takes all that is not trace.
 */
#ifndef PTMOD_RECORDING_PTM_WRITE_QUEUE_H
#define PTMOD_RECORDING_PTM_WRITE_QUEUE_H

#include "recording/ptm/appender.h"
#include "recording/writer.h"

#define QUEUE_MAX_BYTES (64 << 20)

/* A chunk with a copy of @size bytes, or if @bytes is NULL an empty one with that room; or NULL. */
struct queued *queued_create(enum ptm_chunk_kind kind, uint64_t key, uint64_t offset,
			     const void *bytes, size_t size);

/* Errors are negative errno values. */
int queue_open(struct queue **opened, struct appender *appender, bool compress,
	       unsigned int nr_threads);

/* An empty chunk with room for PTM_TRACE_CHUNK bytes, or NULL. */
struct queued *queue_new_trace(struct queue *queue, uint32_t stream, uint64_t offset);

/* Takes over @queued, once there is room for it. NULL counts as lack of memory. */
void queue_push(struct queue *queue, struct queued *queued);

/* The same in two steps, for callers that must not wait while they hold a lock. */
void queue_push_now(struct queue *queue, struct queued *queued);
void queue_wait_for_room(struct queue *queue, size_t max_bytes);

/* For the appender: a chunk has been written. */
void queue_take_back(struct queued *queued);

/* The first error of any queue of the file. */
int queue_error(struct queue *queue);

/* Writes what is left. @queue may be NULL. */
void queue_close(struct queue *queue);

#endif
