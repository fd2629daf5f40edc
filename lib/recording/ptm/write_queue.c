// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * Chunks are packed in any order and written in the order of queueing, by whichever thread finds
 * the head of the queue packed and nobody writing. After an error they are still taken off the
 * queue, so that no producer waits for ever.
 */
#include <unistd.h>
#include <zstd.h>

#include "recording/trace_private.h"
#include "recording/ptm/write_queue.h"
#include "util/pool.h"
#include "util/system.h"
#include "util/thread_pool.h"

#define MAX_QUEUED (64 << 20)
#define MAX_QUEUED_FILES 8 /* chunks; stored files must not crowd out the trace */
#define MAX_PACKERS 8
#define ZSTD_LEVEL 1
#define MIN_PACKED 128

/* All decoding hangs on the sideband, so a chunk of it that is this small is written twice. */
#define MAX_DOUBLED (32 << 10)

struct packer {
	ZSTD_CCtx *context;
	uint8_t *scratch;
};

struct queue {
	int fd;
	bool no_compression;

	/* These belong to the thread that is writing. */
	uint64_t position;
	uint64_t nr_chunks, nr_spans, nr_records, sideband_bytes;

	/* Its lock guards all below but the packers, of which each of its threads owns one. */
	struct thread_pool pool;
	pthread_cond_t has_room; /* signalled for each chunk written */
	struct queued *first, *last;
	struct queued *unpacked; /* the first that no thread has taken */
	size_t bytes, nr_files;
	bool writing;
	int error; /* stored atomically for queue_error(); relaxed, as it publishes nothing else */
	struct packer packers[MAX_PACKERS];
};

struct queued *queued_create(enum ptm_chunk_kind kind, uint64_t key, uint64_t offset,
			     const void *bytes, size_t size)
{
	struct queued *queued = malloc(sizeof(*queued) + size);

	if (!queued)
		return NULL;
	*queued =
		(struct queued){ .chunk = { PTM_CHUNK_MAGIC, kind, .key = key, .offset = offset } };
	if (bytes) {
		memcpy(queued->payload, bytes, size);
		queued->chunk.size = size;
	}
	return queued;
}

static int append(struct queue *queue, const void *bytes, size_t size)
{
	int ret = write_all(queue->fd, bytes, size);

	if (!ret)
		queue->position += size;
	return ret;
}

/* A file must stay within what a reader takes. That adds a span to each stream of a cut file. */
static bool fits(struct queue *queue, const struct queued *queued, int copies)
{
	const struct ptm_chunk *chunk = &queued->chunk;

	queue->nr_chunks += copies;
	queue->nr_records += queued->nr_records;
	if (chunk->kind == PTM_SPANS)
		queue->nr_spans += chunk->size / sizeof(struct ptm_span);
	if (chunk->kind == PTM_SIDEBAND)
		queue->sideband_bytes += chunk->size;
	return queue->nr_chunks <= PTM_MAX_CHUNKS && queue->nr_records <= TRACE_MAX_RECORDS &&
	       queue->nr_spans <= TRACE_MAX_SPANS - TRACE_MAX_STREAMS &&
	       queue->sideband_bytes <= PTM_MAX_SIDEBAND;
}

static int write_chunk(struct queue *queue, struct queued *queued)
{
	struct ptm_chunk *chunk = &queued->chunk;
	int copies = chunk->kind == PTM_SIDEBAND && chunk->stored_size <= MAX_DOUBLED ? 2 : 1;
	int ret = fits(queue, queued, copies) ? 0 : -E2BIG;

	while (!ret && copies--) {
		chunk->header_sum = ptm_header_sum(chunk, queue->position);
		ret = append(queue, (uint8_t *)queued + offsetof(struct queued, chunk),
			     sizeof(*chunk) + chunk->stored_size);
	}
	return ret;
}

/* Packing pays if it saves an eighth. */
static void pack(struct packer *packer, struct queued *queued, bool compress)
{
	struct ptm_chunk *chunk = &queued->chunk;

	chunk->stored_size = chunk->size;
	if (compress && chunk->size >= MIN_PACKED && packer->context && packer->scratch) {
		size_t size = ZSTD_compressCCtx(packer->context, packer->scratch,
						chunk->size - chunk->size / 8, queued->payload,
						chunk->size, ZSTD_LEVEL);

		if (!ZSTD_isError(size)) {
			memcpy(queued->payload, packer->scratch, size);
			chunk->stored_size = size;
			chunk->packing = PTM_ZSTD;
		}
	}
	chunk->payload_sum = hash_bytes(queued->payload, chunk->stored_size, 0);
}

/* This and the next are called with the lock held, and drop it while they work. */
static void write_ready(struct queue *queue)
{
	while (!queue->writing && queue->first && queue->first->packed) {
		struct queued *queued = queue->first;
		int ret = queue->error;

		queue->writing = true;
		thread_pool_unlock(&queue->pool);
		if (!ret)
			ret = write_chunk(queue, queued);
		thread_pool_lock(&queue->pool);
		queue->writing = false;
		if (!queue->error)
			__atomic_store_n(&queue->error, ret, __ATOMIC_RELAXED);
		queue->first = queued->next;
		queue->bytes -= queued->chunk.size;
		queue->nr_files -= queued->chunk.kind == PTM_FILE;
		free(queued);
		pthread_cond_broadcast(&queue->has_room);
	}
}

/* When packing is what holds the queue up, a larger file is better than lost trace. */
static bool pack_next(void *arg, unsigned int worker)
{
	struct queue *queue = arg;
	bool behind = queue->bytes > MAX_QUEUED / 2 && !queue->writing;
	bool compress = !queue->no_compression && !queue->error && !behind;
	struct queued *queued = queue->unpacked;

	if (!queued)
		return false;
	queue->unpacked = queued->next;
	thread_pool_unlock(&queue->pool);
	pack(&queue->packers[worker], queued, compress);
	thread_pool_lock(&queue->pool);
	queued->packed = true;
	write_ready(queue);
	return true;
}

int queue_open(struct queue **opened, const struct writer_opts *opts)
{
	struct ptm_header header = { .version = PTM_VERSION, .version_inverted = ~PTM_VERSION };
	size_t wanted = min_u64(sysconf(_SC_NPROCESSORS_ONLN) / 4 + 1, MAX_PACKERS);
	struct queue *queue = calloc(1, sizeof(*queue));
	int ret;

	if (!queue)
		return -ENOMEM;
	queue->fd = opts->fd;
	queue->no_compression = opts->no_compression;
	thread_pool_init(&queue->pool, pack_next, queue);
	pthread_cond_init(&queue->has_room, NULL);
	memcpy(header.magic, PTM_MAGIC, sizeof(header.magic));
	for (size_t i = 0; i < wanted; i++)
		queue->packers[i] = (struct packer){ ZSTD_createCCtx(), malloc(PTM_MAX_CHUNK) };
	ret = append(queue, &header, sizeof(header)) ?: thread_pool_start(&queue->pool, wanted);
	if (!queue->pool.nr_threads) {
		queue_close(queue, &(uint64_t){ 0 });
		return ret;
	}
	*opened = queue;
	return 0;
}

static bool is_full(const struct queue *queue, const struct queued *queued)
{
	return queue->bytes >= MAX_QUEUED ||
	       (queued->chunk.kind == PTM_FILE && queue->nr_files >= MAX_QUEUED_FILES);
}

void queue_push(struct queue *queue, struct queued *first)
{
	thread_pool_lock(&queue->pool);
	if (!first && !queue->error)
		__atomic_store_n(&queue->error, -ENOMEM, __ATOMIC_RELAXED);
	while (first && is_full(queue, first))
		pthread_cond_wait(&queue->has_room, &queue->pool.lock);
	if (queue->first)
		queue->last->next = first;
	else
		queue->first = first;
	if (!queue->unpacked)
		queue->unpacked = first;
	for (struct queued *queued = first; queued; queued = queued->next) {
		queue->last = queued;
		queue->bytes += queued->chunk.size;
		queue->nr_files += queued->chunk.kind == PTM_FILE;
	}
	thread_pool_wake(&queue->pool);
	thread_pool_unlock(&queue->pool);
}

int queue_error(struct queue *queue)
{
	return __atomic_load_n(&queue->error, __ATOMIC_RELAXED);
}

int queue_close(struct queue *queue, uint64_t *file_bytes)
{
	int ret;

	thread_pool_stop(&queue->pool);
	for (size_t i = 0; i < MAX_PACKERS; i++) {
		ZSTD_freeCCtx(queue->packers[i].context);
		free(queue->packers[i].scratch);
	}
	*file_bytes = queue->position;
	ret = queue->error;
	free(queue);
	return ret;
}
