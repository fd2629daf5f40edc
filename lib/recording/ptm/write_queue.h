/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* Chunks on their way to the file. Several threads pack them; they are written in order. */
#ifndef PTMOD_RECORDING_PTM_WRITE_QUEUE_H
#define PTMOD_RECORDING_PTM_WRITE_QUEUE_H

#include <pthread.h>

#include "recording/ptm/format.h"
#include "recording/writer.h"

struct queue;

struct queued {
	struct queued *next;
	bool packed;
	size_t nr_records; /* of sideband in it */
	struct ptm_chunk chunk;
	uint8_t payload[];
};

/* A chunk with a copy of @size bytes, or if @bytes is NULL an empty one with that room; or NULL. */
struct queued *queued_create(enum ptm_chunk_kind kind, uint64_t key, uint64_t offset,
			     const void *bytes, size_t size);

/* Writes the file's header. Errors are negative errno values. */
int queue_open(struct queue **opened, const struct writer_opts *opts);

/*
 * Takes over @first and those linked after it, which stay together. NULL counts as lack of
 * memory. The first error stays, and nothing is written after it.
 */
void queue_push(struct queue *queue, struct queued *first);
int queue_error(struct queue *queue);

int queue_close(struct queue *queue, uint64_t *file_bytes);

#endif
