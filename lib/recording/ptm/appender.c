// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * Appends chunks, one thread at a time. Linux locks a file for each buffered write, so writing at
 * reserved places would be no more parallel, and would leave holes in a file that is cut off.
 * Trace gives way to all else, and never comes before the sideband that was queued before it.
 */
#include "image/builder.h"
#include "recording/ptm/appender.h"
#include "util/pool.h"
#include "util/system.h"

/* All decoding hangs on the sideband, so a chunk of it that is this small is written twice. */
#define MAX_DOUBLED (32 << 10)

/* What asks for no larger a file than this is within the least of the reader's limits. */
#define ALWAYS_TAKEN (2 << 20)
#define PADDING_SIZE (16 << 10)

static void keep_error(struct appender *appender, int error)
{
	if (!appender_error(appender))
		__atomic_store_n(&appender->error, error, __ATOMIC_RELAXED);
}

static void append(struct appender *appender, const void *bytes, size_t size)
{
	int ret = appender_error(appender) ?: write_all(appender->fd, bytes, size);

	if (ret)
		keep_error(appender, ret);
	else
		appender->position += size;
}

int appender_init(struct appender *appender, int fd)
{
	struct ptm_header header = { .version = PTM_VERSION, .version_inverted = ~PTM_VERSION };

	*appender = (struct appender){
		.fd = fd,
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.urgent_done = PTHREAD_COND_INITIALIZER,
	};
	memcpy(header.magic, PTM_MAGIC, sizeof(header.magic));
	append(appender, &header, sizeof(header));
	return appender_error(appender);
}

static void append_chunk(struct appender *appender, struct queued *queued)
{
	queued->chunk.header_sum = ptm_header_sum(&queued->chunk, appender->position);
	append(appender, (uint8_t *)queued + offsetof(struct queued, chunk),
	       sizeof(queued->chunk) + queued->chunk.stored_size);
	appender->least_size += PTM_BYTES_PER_CHUNK;
}

/* Not zeros, which a copy of the file might turn into a hole. */
static void append_padding(struct appender *appender)
{
	struct ptm_chunk chunk = { PTM_CHUNK_MAGIC, PTM_PADDING, .stored_size = PADDING_SIZE,
				   .size = PADDING_SIZE };
	uint8_t padding[PADDING_SIZE];

	memset(padding, 0xff, sizeof(padding));
	chunk.payload_sum = hash_bytes(padding, sizeof(padding), 0);
	chunk.header_sum = ptm_header_sum(&chunk, appender->position);
	append(appender, &chunk, sizeof(chunk));
	append(appender, padding, sizeof(padding));
	appender->least_size += PTM_BYTES_PER_CHUNK;
}

/* The reader's limits grow with the file. Padding comes first, so they hold wherever it is cut. */
static void stay_within_limits(struct appender *appender, const struct queued *queued)
{
	const struct ptm_chunk *chunk = &queued->chunk;

	appender->least_size += queued->nr_items * FILE_BYTES_PER_ITEM;
	if (chunk->kind == PTM_SPANS)
		appender->least_size += chunk->size / sizeof(struct ptm_span) * FILE_BYTES_PER_ITEM;
	if (chunk->kind == PTM_SIDEBAND)
		appender->least_size += chunk->size / SIDEBAND_PER_FILE_BYTE + 1;
	if (chunk->kind == PTM_FILE)
		appender->least_size += chunk->size / PTM_UNPACKED_PER_BYTE + 1;
	while (appender->least_size > max_u64(appender->position, ALWAYS_TAKEN) &&
	       !appender_error(appender))
		append_padding(appender);
}

static bool must_give_way(const struct appender *appender, const struct queued *spans)
{
	return !appender_error(appender) &&
	       (appender->nr_sideband < spans->after ||
		__atomic_load_n(&appender->nr_urgent, __ATOMIC_RELAXED));
}

void appender_write(struct appender *appender, struct queued *queued)
{
	const struct ptm_chunk *chunk = &queued->chunk;
	bool urgent = chunk->kind != PTM_SPANS;

	if (urgent)
		__atomic_add_fetch(&appender->nr_urgent, 1, __ATOMIC_RELAXED);
	pthread_mutex_lock(&appender->lock);
	while (!urgent && must_give_way(appender, queued))
		pthread_cond_wait(&appender->urgent_done, &appender->lock);
	stay_within_limits(appender, queued);
	append_chunk(appender, queued);
	if (queued->trace)
		append_chunk(appender, queued->trace);
	if (chunk->kind == PTM_SIDEBAND && chunk->stored_size <= MAX_DOUBLED)
		append_chunk(appender, queued);
	if (chunk->kind == PTM_SIDEBAND)
		appender->nr_sideband++;
	if (urgent) {
		__atomic_sub_fetch(&appender->nr_urgent, 1, __ATOMIC_RELAXED);
		pthread_cond_broadcast(&appender->urgent_done);
	}
	pthread_mutex_unlock(&appender->lock);
}

void appender_fail(struct appender *appender, int error)
{
	pthread_mutex_lock(&appender->lock);
	keep_error(appender, error);
	pthread_cond_broadcast(&appender->urgent_done);
	pthread_mutex_unlock(&appender->lock);
}
