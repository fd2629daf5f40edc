// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * Appends chunks on a thread that does nothing else. Linux locks a file for each buffered write, so
 * more threads would be no faster, and filling the file through a mapping costs twice the time.
 * Trace gives way to all else, and never comes before the sideband that was queued before it.
 */
#include <unistd.h>

#include "image/builder.h"
#include "recording/ptm/appender.h"
#include "util/pool.h"
#include "util/system.h"

/* All decoding hangs on the sideband, so a chunk of it that is this small is written twice. */
#define MAX_DOUBLED (32 << 10)

/* What asks for no larger a file than this is within the least of the reader's limits. */
#define ALWAYS_TAKEN (2 << 20)
#define PADDING_SIZE (16 << 10)
#define MIN_TIMED (16 << 10)
#define BUSY_CPUS 2 /* for this thread, and for those that feed it */

static void keep_error(struct appender *appender, int error)
{
	__atomic_compare_exchange_n(&appender->error, &(int){ 0 }, error, false, __ATOMIC_RELAXED,
				    __ATOMIC_RELAXED);
}

static void append(struct appender *appender, const void *bytes, size_t size)
{
	int ret = appender_error(appender) ?: write_all(appender->fd, bytes, size);

	if (ret)
		keep_error(appender, ret);
	else
		appender->position += size;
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

uint64_t cost_add(uint64_t mean, uint64_t began, size_t bytes)
{
	return bytes < MIN_TIMED ? mean : (7 * mean + (monotonic_ns() - began) * 1024 / bytes) / 8;
}

static void write_queued(struct appender *appender, struct queued *queued)
{
	const struct ptm_chunk *chunk = &queued->chunk;
	uint64_t began = monotonic_ns(), from = appender->position;

	stay_within_limits(appender, queued);
	append_chunk(appender, queued);
	if (queued->trace)
		append_chunk(appender, queued->trace);
	if (chunk->kind == PTM_SIDEBAND && chunk->stored_size <= MAX_DOUBLED)
		append_chunk(appender, queued);
	if (chunk->kind == PTM_SIDEBAND)
		appender->nr_sideband++;
	__atomic_store_n(&appender->write_cost,
			 cost_add(appender->write_cost, began, appender->position - from),
			 __ATOMIC_RELAXED);
}

static struct queued *take_next(struct appender *appender)
{
	const struct queued *spans = appender->trace.first;

	if (appender->urgent.first)
		return queued_list_take(&appender->urgent);
	if (spans && (spans->after <= appender->nr_sideband || appender_error(appender)))
		return queued_list_take(&appender->trace);
	return NULL;
}

static bool write_next(void *arg, unsigned int worker)
{
	struct appender *appender = arg;
	struct queued *queued = take_next(appender);

	(void)worker;
	if (appender->niceness)
		(void)!nice(appender->niceness);
	appender->niceness = 0;
	if (!queued)
		return false;
	thread_pool_unlock(&appender->pool);
	write_queued(appender, queued);
	appender->written(queued);
	thread_pool_lock(&appender->pool);
	return true;
}

int appender_open(struct appender *appender)
{
	struct ptm_header header = { .version = PTM_VERSION, .version_inverted = ~PTM_VERSION };

	appender->spare_cpus = (int)sysconf(_SC_NPROCESSORS_ONLN) - BUSY_CPUS;
	thread_pool_init(&appender->pool, write_next, appender);
	memcpy(header.magic, PTM_MAGIC, sizeof(header.magic));
	append(appender, &header, sizeof(header));
	return appender_error(appender) ?: thread_pool_start(&appender->pool, 1);
}

void appender_close(struct appender *appender)
{
	thread_pool_stop(&appender->pool);
}

void appender_add(struct appender *appender, struct queued *queued)
{
	thread_pool_lock(&appender->pool);
	queued_list_add(queued->chunk.kind == PTM_SPANS ? &appender->trace : &appender->urgent,
			queued);
	thread_pool_wake(&appender->pool);
	thread_pool_unlock(&appender->pool);
}

void appender_fail(struct appender *appender, int error)
{
	thread_pool_lock(&appender->pool);
	keep_error(appender, error);
	thread_pool_wake(&appender->pool);
	thread_pool_unlock(&appender->pool);
}
