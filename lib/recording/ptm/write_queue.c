// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * Chunks are packed in any order and written in the order of queueing, by whichever thread finds
 * the head of the queue packed and nobody writing. After an error they are still taken off the
 * queue, so that no producer waits for ever.
 */
#include <zstd.h>

#include "recording/ptm/write_queue.h"
#include "util/pool.h"
#include "util/system.h"
#include "util/thread_pool.h"

#define MAX_QUEUED_FILES 8 /* chunks; stored files must not hold up the sideband */
#define MAX_BACKLOG (3 << 20) /* more than this is left uncompressed; above those files' size */
#define MAX_SPARES 8
#define ZSTD_LEVEL 1
#define MIN_PACKED 128
#define MIN_TIMED (16 << 10)

struct packer {
	ZSTD_CCtx *context;
	VEC(uint8_t) scratch;
};

struct queue {
	struct appender *appender;
	bool compress;

	/* Its lock guards all below but the packers, of which each of its threads owns one. */
	struct thread_pool pool;
	pthread_cond_t has_room; /* signalled for each chunk written */
	struct queued *first, *last;
	struct queued *unpacked; /* the first that no thread has taken */
	size_t bytes, nr_files;
	bool writing;
	uint64_t pack_cost, write_cost; /* moving means, in ns for each KiB */
	struct queued *spares[MAX_SPARES]; /* for trace; fresh memory would cost page faults */
	size_t nr_spares, nr_packers;
	struct packer packers[];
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

struct queued *queue_new_trace(struct queue *queue, uint32_t stream, uint64_t offset)
{
	struct queued *queued;

	thread_pool_lock(&queue->pool);
	queued = queue->nr_spares ? queue->spares[--queue->nr_spares] : NULL;
	thread_pool_unlock(&queue->pool);
	if (!queued)
		return queued_create(PTM_TRACE, stream, offset, NULL, PTM_TRACE_CHUNK);
	queued->chunk =
		(struct ptm_chunk){ PTM_CHUNK_MAGIC, PTM_TRACE, .key = stream, .offset = offset };
	return queued;
}

static size_t bytes_of(const struct queued *queued)
{
	return queued->chunk.size + (queued->trace ? queued->trace->chunk.size : 0);
}

static size_t stored_bytes_of(const struct queued *queued)
{
	return queued->chunk.stored_size + (queued->trace ? queued->trace->chunk.stored_size : 0);
}

static void add_cost(uint64_t *mean, uint64_t began, size_t bytes)
{
	if (bytes >= MIN_TIMED)
		*mean = (7 * *mean + (monotonic_ns() - began) * 1024 / bytes) / 8;
}

/* Packing pays if it saves an eighth. */
static void pack(struct packer *packer, struct queued *queued, bool compress)
{
	struct ptm_chunk *chunk = &queued->chunk;

	chunk->stored_size = chunk->size;
	if (compress && chunk->size >= MIN_PACKED && packer->context &&
	    !vec_reserve(&packer->scratch, chunk->size)) {
		size_t size = ZSTD_compressCCtx(packer->context, packer->scratch.at,
						chunk->size - chunk->size / 8, queued->payload,
						chunk->size, ZSTD_LEVEL);

		if (!ZSTD_isError(size)) {
			memcpy(queued->payload, packer->scratch.at, size);
			chunk->stored_size = size;
			chunk->packing = PTM_ZSTD;
		}
	}
	chunk->payload_sum = hash_bytes(queued->payload, chunk->stored_size, 0);
}

/* This and the next two are called with the lock held. The others drop it while they work. */
static void retire_first(struct queue *queue)
{
	struct queued *queued = queue->first;

	queue->first = queued->next;
	queue->bytes -= bytes_of(queued);
	queue->nr_files -= queued->chunk.kind == PTM_FILE;
	if (queued->trace && queue->nr_spares < MAX_SPARES)
		queue->spares[queue->nr_spares++] = queued->trace;
	else
		free(queued->trace);
	free(queued);
	pthread_cond_broadcast(&queue->has_room);
}

static void write_ready(struct queue *queue)
{
	while (!queue->writing && queue->first && queue->first->packed) {
		struct queued *queued = queue->first;
		uint64_t began = monotonic_ns();

		queue->writing = true;
		thread_pool_unlock(&queue->pool);
		appender_write(queue->appender, queued);
		thread_pool_lock(&queue->pool);
		queue->writing = false;
		add_cost(&queue->write_cost, began, stored_bytes_of(queued));
		retire_first(queue);
	}
}

/*
 * When packing is what holds the queue up, a larger file is better than lost trace. When the file
 * is, as on a slow disk, packing is the quicker way.
 */
static bool pack_next(void *arg, unsigned int worker)
{
	struct queue *queue = arg;
	bool behind = queue->bytes > MAX_BACKLOG && queue->pack_cost > queue->write_cost;
	bool compress = queue->compress && !behind && !queue_error(queue);
	struct queued *queued = queue->unpacked;
	uint64_t began = monotonic_ns();

	if (!queued)
		return false;
	queue->unpacked = queued->next;
	thread_pool_unlock(&queue->pool);
	pack(&queue->packers[worker], queued, compress);
	if (queued->trace)
		pack(&queue->packers[worker], queued->trace, compress);
	thread_pool_lock(&queue->pool);
	if (compress)
		add_cost(&queue->pack_cost, began, bytes_of(queued));
	queued->packed = true;
	write_ready(queue);
	return true;
}

int queue_open(struct queue **opened, struct appender *appender, bool compress,
	       unsigned int nr_threads)
{
	struct queue *queue = calloc(1, sizeof(*queue) + nr_threads * sizeof(*queue->packers));
	int ret;

	if (!queue)
		return -ENOMEM;
	queue->appender = appender;
	queue->compress = compress;
	queue->nr_packers = nr_threads;
	thread_pool_init(&queue->pool, pack_next, queue);
	pthread_cond_init(&queue->has_room, NULL);
	for (size_t i = 0; compress && i < nr_threads; i++)
		queue->packers[i].context = ZSTD_createCCtx();
	ret = thread_pool_start(&queue->pool, nr_threads);
	if (!queue->pool.nr_threads) {
		queue_close(queue);
		return ret;
	}
	*opened = queue;
	return 0;
}

static bool is_full(const struct queue *queue, const struct queued *queued)
{
	return queue->bytes >= QUEUE_MAX_BYTES ||
	       (queued->chunk.kind == PTM_FILE && queue->nr_files >= MAX_QUEUED_FILES);
}

static void push(struct queue *queue, struct queued *queued, bool wait)
{
	if (!queued) {
		appender_fail(queue->appender, -ENOMEM);
		return;
	}
	thread_pool_lock(&queue->pool);
	while (wait && is_full(queue, queued))
		pthread_cond_wait(&queue->has_room, &queue->pool.lock);
	if (queue->first)
		queue->last->next = queued;
	else
		queue->first = queued;
	if (!queue->unpacked)
		queue->unpacked = queued;
	queue->last = queued;
	queue->bytes += bytes_of(queued);
	queue->nr_files += queued->chunk.kind == PTM_FILE;
	thread_pool_wake(&queue->pool);
	thread_pool_unlock(&queue->pool);
}

void queue_push(struct queue *queue, struct queued *queued)
{
	push(queue, queued, true);
}

void queue_push_now(struct queue *queue, struct queued *queued)
{
	push(queue, queued, false);
}

void queue_wait_for_room(struct queue *queue, size_t max_bytes)
{
	thread_pool_lock(&queue->pool);
	while (queue->bytes >= max_bytes)
		pthread_cond_wait(&queue->has_room, &queue->pool.lock);
	thread_pool_unlock(&queue->pool);
}

int queue_error(struct queue *queue)
{
	return appender_error(queue->appender);
}

void queue_close(struct queue *queue)
{
	if (!queue)
		return;
	thread_pool_stop(&queue->pool);
	for (size_t i = 0; i < queue->nr_packers; i++) {
		ZSTD_freeCCtx(queue->packers[i].context);
		vec_free(&queue->packers[i].scratch);
	}
	while (queue->nr_spares)
		free(queue->spares[--queue->nr_spares]);
	free(queue);
}
