// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * Chunks are packed in any order, and go to the appender in the order of queueing. They take up
 * room until it has written them. After an error they still come back, so that no producer waits
 * for ever.
 */
#include <zstd.h>

#include "recording/ptm/write_queue.h"
#include "util/pool.h"
#include "util/system.h"
#include "util/thread_pool.h"

#define MAX_QUEUED_FILES 8 /* chunks; stored files must not hold up the sideband */
#define MAX_BACKLOG (3 << 20) /* more than this is left uncompressed; above those files' size */
#define MAX_SPARES 16
#define WAKE_STEP (2 << 20) /* within the spares, and below any queue's room */
#define ZSTD_LEVEL 1
#define MIN_PACKED 128

struct packer {
	ZSTD_CCtx *context;
	VEC(uint8_t) scratch;
};

struct queue {
	struct appender *appender;
	bool compress;

	/* Its lock guards all below but the packers, of which each of its threads owns one. */
	struct thread_pool pool;
	pthread_cond_t has_room;
	size_t wake_below; /* the bytes that a stream's caller waits for, or 0 */
	struct queued_list chunks; /* that the appender has not got yet */
	struct queued *unpacked; /* the first that no thread has taken */
	size_t nr_chunks, bytes, nr_files; /* not written yet */
	size_t unpacked_bytes;
	uint64_t pack_cost; /* see cost_add() */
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

void queue_take_back(struct queued *queued)
{
	struct queue *queue = queued->queue;
	struct queued *trace = queued->trace;

	thread_pool_lock(&queue->pool);
	queue->nr_chunks--;
	queue->bytes -= bytes_of(queued);
	queue->nr_files -= queued->chunk.kind == PTM_FILE;
	if (trace && queue->nr_spares < MAX_SPARES) {
		queue->spares[queue->nr_spares++] = trace;
		trace = NULL;
	}
	if (!queue->wake_below || queue->bytes < queue->wake_below)
		pthread_cond_broadcast(&queue->has_room);
	thread_pool_unlock(&queue->pool);
	free(trace);
	free(queued);
}

/*
 * A larger file is better than lost trace. So a queue that is behind compresses only where that
 * helps it: on a file that is slower than packing, or on a CPU that is spare, as long as it is the
 * file that holds the queue up.
 */
static bool should_compress(const struct queue *queue)
{
	struct appender *appender = queue->appender;

	if (!queue->compress || appender_error(appender))
		return false;
	if (queue->bytes <= MAX_BACKLOG ||
	    queue->pack_cost <= __atomic_load_n(&appender->write_cost, __ATOMIC_RELAXED))
		return true;
	return queue->unpacked_bytes <= max_u64(MAX_BACKLOG, queue->bytes / 2) &&
	       __atomic_load_n(&appender->spare_cpus, __ATOMIC_RELAXED) > 0;
}

static bool pack_next(void *arg, unsigned int worker)
{
	struct queue *queue = arg;
	struct queued *queued = queue->unpacked;
	bool compress = should_compress(queue);
	uint64_t began = monotonic_ns();

	if (!queued)
		return false;
	queue->unpacked = queued->next;
	queue->unpacked_bytes -= bytes_of(queued);
	thread_pool_unlock(&queue->pool);
	__atomic_sub_fetch(&queue->appender->spare_cpus, compress, __ATOMIC_RELAXED);
	pack(&queue->packers[worker], queued, compress);
	if (queued->trace)
		pack(&queue->packers[worker], queued->trace, compress);
	__atomic_add_fetch(&queue->appender->spare_cpus, compress, __ATOMIC_RELAXED);
	thread_pool_lock(&queue->pool);
	if (compress)
		queue->pack_cost = cost_add(queue->pack_cost, began, bytes_of(queued));
	queued->packed = true;
	while (queue->chunks.first && queue->chunks.first->packed)
		appender_add(queue->appender, queued_list_take(&queue->chunks));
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
	queued->queue = queue;
	queued_list_add(&queue->chunks, queued);
	if (!queue->unpacked)
		queue->unpacked = queued;
	queue->nr_chunks++;
	queue->bytes += bytes_of(queued);
	queue->unpacked_bytes += bytes_of(queued);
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
	/* A wake-up for each chunk would slow the appender down. */
	if (queue->bytes >= max_bytes)
		queue->wake_below = max_bytes - WAKE_STEP;
	while (queue->wake_below && queue->bytes >= queue->wake_below)
		pthread_cond_wait(&queue->has_room, &queue->pool.lock);
	queue->wake_below = 0;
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
	thread_pool_lock(&queue->pool);
	while (queue->nr_chunks)
		pthread_cond_wait(&queue->has_room, &queue->pool.lock);
	thread_pool_unlock(&queue->pool);
	for (size_t i = 0; i < queue->nr_packers; i++) {
		ZSTD_freeCCtx(queue->packers[i].context);
		vec_free(&queue->packers[i].scratch);
	}
	while (queue->nr_spares)
		free(queue->spares[--queue->nr_spares]);
	free(queue);
}
