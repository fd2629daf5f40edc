// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
#include <unistd.h>
#include <zstd.h>

#include "recording/trace_private.h"
#include "recording/ptm/write_queue.h"
#include "util/pool.h"
#include "util/thread.h"
#include "util/system.h"

#define MAX_QUEUED (64 << 20)
#define MAX_QUEUED_FILES 8 /* chunks; stored files must not crowd out the trace */
#define MAX_PACKERS 8
#define ZSTD_LEVEL 1
#define MIN_PACKED 128

/* All decoding hangs on the sideband, so a chunk of it that is this small is written twice. */
#define MAX_DOUBLED (32 << 10)

struct queue {
	int fd;
	bool no_compression;

	/* These belong to the thread that is writing. */
	uint64_t position;
	uint64_t nr_chunks, nr_spans, nr_records, sideband_bytes;

	pthread_mutex_t lock;
	pthread_cond_t has_work, has_room;
	struct queued *first, *last, *unpacked;
	size_t bytes, nr_files;
	bool writing, closing;
	int error;

	pthread_t packers[MAX_PACKERS];
	size_t nr_packers;
};

struct queued *queued_create(enum ptm_chunk_kind kind, uint64_t key, uint64_t offset, size_t room)
{
	struct queued *queued = malloc(sizeof(*queued) + room);

	if (queued)
		*queued = (struct queued){
			.chunk = { PTM_CHUNK_MAGIC, kind, .key = key, .offset = offset },
		};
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

struct packer {
	ZSTD_CCtx *context;
	uint8_t *scratch;
};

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
	while (!queue->writing && queue->first && queue->first->state == QUEUED_READY) {
		struct queued *queued = queue->first;
		int ret = queue->error;

		queue->writing = true;
		pthread_mutex_unlock(&queue->lock);
		if (!ret)
			ret = write_chunk(queue, queued);
		pthread_mutex_lock(&queue->lock);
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
static void pack_next(struct queue *queue, struct packer *packer)
{
	bool behind = queue->bytes > MAX_QUEUED / 2 && !queue->writing;
	bool compress = !queue->no_compression && !queue->error && !behind;
	struct queued *queued = queue->unpacked;

	queue->unpacked = queued->next;
	queued->state = QUEUED_PACKING;
	pthread_mutex_unlock(&queue->lock);
	pack(packer, queued, compress);
	pthread_mutex_lock(&queue->lock);
	queued->state = QUEUED_READY;
}

static void *run_packer(void *arg)
{
	struct packer packer = { ZSTD_createCCtx(), malloc(PTM_MAX_CHUNK) };
	struct queue *queue = arg;

	pthread_mutex_lock(&queue->lock);
	while (queue->unpacked || !queue->closing) {
		if (!queue->unpacked) {
			pthread_cond_wait(&queue->has_work, &queue->lock);
			continue;
		}
		pack_next(queue, &packer);
		write_ready(queue);
	}
	pthread_mutex_unlock(&queue->lock);
	ZSTD_freeCCtx(packer.context);
	free(packer.scratch);
	return NULL;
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
	pthread_mutex_init(&queue->lock, NULL);
	pthread_cond_init(&queue->has_work, NULL);
	pthread_cond_init(&queue->has_room, NULL);
	memcpy(header.magic, PTM_MAGIC, sizeof(header.magic));
	ret = append(queue, &header, sizeof(header));
	while (!ret && queue->nr_packers < wanted) {
		ret = thread_start(&queue->packers[queue->nr_packers], run_packer, queue);
		queue->nr_packers += !ret;
	}
	if (!queue->nr_packers) {
		free(queue);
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

int queue_push(struct queue *queue, struct queued *first)
{
	int ret;

	pthread_mutex_lock(&queue->lock);
	if (!first && !queue->error)
		__atomic_store_n(&queue->error, -ENOMEM, __ATOMIC_RELAXED);
	while (first && is_full(queue, first))
		pthread_cond_wait(&queue->has_room, &queue->lock);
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
	pthread_cond_signal(&queue->has_work);
	ret = queue->error;
	pthread_mutex_unlock(&queue->lock);
	return ret;
}

int queue_error(struct queue *queue)
{
	return __atomic_load_n(&queue->error, __ATOMIC_RELAXED);
}

int queue_close(struct queue *queue, uint64_t *file_bytes)
{
	int ret;

	pthread_mutex_lock(&queue->lock);
	queue->closing = true;
	pthread_cond_broadcast(&queue->has_work);
	pthread_mutex_unlock(&queue->lock);
	for (size_t i = 0; i < queue->nr_packers; i++)
		pthread_join(queue->packers[i], NULL);
	*file_bytes = queue->position;
	ret = queue->error;
	free(queue);
	return ret;
}
