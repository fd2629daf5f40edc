// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * Encodes sideband records and stored files as chunks. A record never straddles two chunks, and
 * sideband chunks are numbered in the order in which they are queued, so a reader can tell a loss.
 */
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

#include "image/builder.h"
#include "recording/ptm/sideband_writer.h"
#include "util/system.h"

#define SIDEBAND_CHUNK (128 << 10)
#define CLOCK_READINGS 5

static void flush_locked(struct output *output)
{
	size_t size = output->records.len;
	struct queued *queued;

	if (!size)
		return;
	queued = queued_create(PTM_SIDEBAND, output->nr_chunks++, 0, output->records.at, size);
	if (queued)
		queued->nr_items = output->nr_items;
	output->records.len = output->nr_items = 0;
	queue_push(output->queue, queued);
}

uint64_t output_flush(struct output *output)
{
	uint64_t nr_chunks;

	pthread_mutex_lock(&output->lock);
	flush_locked(output);
	nr_chunks = output->nr_chunks;
	pthread_mutex_unlock(&output->lock);
	return nr_chunks;
}

static void append(struct output *output, const void *bytes, size_t size)
{
	if (size)
		memcpy(output->records.at + output->records.len, bytes, size);
	output->records.len += size;
}

static void add_locked(struct output *output, const struct sideband *record)
{
	struct ptm_record wire = {
		.type = record->type,
		.flags = record->flags,
		.cpu = record->cpu,
		.pid = record->pid,
		.tid = record->tid,
		.tsc = record->tsc,
		.name_size = record->name ? strnlen(record->name, SIDEBAND_MAX_NAME - 1) + 1 : 0,
		.nr_bytes = min_u64(record->nr_bytes, SIDEBAND_MAX_BYTES),
	};

	memcpy(wire.words, record->words, sizeof(wire.words));
	if (vec_reserve(&output->records, sizeof(wire) + wire.name_size + wire.nr_bytes)) {
		queue_push(output->queue, NULL);
	} else {
		output->nr_items++;
		append(output, &wire, sizeof(wire));
		if (record->name) {
			append(output, record->name, wire.name_size - 1);
			append(output, "", 1);
		}
		append(output, record->bytes, wire.nr_bytes);
	}
	if (output->records.len >= SIDEBAND_CHUNK)
		flush_locked(output);
}

void output_records(struct output *output, const struct sideband *records, size_t count)
{
	pthread_mutex_lock(&output->lock);
	for (size_t i = 0; i < count; i++)
		add_locked(output, &records[i]);
	pthread_mutex_unlock(&output->lock);
}

void output_record(struct output *output, const struct sideband *record)
{
	output_records(output, record, 1);
}

static __printf(3, 0) void output_sentence(struct output *output, struct sideband record,
					   const char *format, va_list args)
{
	char text[SIDEBAND_MAX_NAME];

	vsnprintf(text, sizeof(text), format, args);
	record.name = text;
	output_record(output, &record);
}

void output_warning(struct output *output, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	output_sentence(output, (struct sideband){ .type = SIDEBAND_WARNING }, format, args);
	va_end(args);
}

void output_no_file(struct output *output, uint64_t file, const char *format, ...)
{
	struct sideband record = { SIDEBAND_FILE, .file = { .number = file, .owner = file } };
	va_list args;

	va_start(args, format);
	output_sentence(output, record, format, args);
	va_end(args);
}

uint64_t output_new_file(struct output *output)
{
	return __atomic_add_fetch(&output->nr_files, 1, __ATOMIC_RELAXED);
}

static bool is_unused(const struct output_file *file, uint64_t offset, size_t size)
{
	for (size_t i = 0; i < file->nr_unused; i++) {
		if (file->unused[i].first <= offset && offset + size - 1 <= file->unused[i].last)
			return true;
	}
	return false;
}

/* A piece that cannot be read is left out, and is a gap if it turns out to hold code that ran. */
static void output_piece(struct output *output, const struct output_file *file, uint64_t offset,
			 size_t size)
{
	const uint8_t *bytes = file->bytes ? (const uint8_t *)file->bytes + offset : NULL;
	struct queued *queued = queued_create(PTM_FILE, file->number, offset, bytes, size);

	if (queued && !bytes &&
	    pread(file->fd, queued->payload, size, (off_t)offset) != (ssize_t)size) {
		free(queued);
		return;
	}
	if (queued)
		queued->chunk.size = size;
	queue_push(output->queue, queued);
}

void output_file(struct output *output, const struct output_file *file)
{
	struct sideband record = {
		.type = SIDEBAND_FILE,
		.file = { file->number, file->size, file->owner, file->role },
	};

	for (uint64_t offset = 0; offset < file->size && !queue_error(output->queue);
	     offset += IMAGE_PIECE_SIZE) {
		size_t size = min_u64(file->size - offset, IMAGE_PIECE_SIZE);

		if (!is_unused(file, offset, size))
			output_piece(output, file, offset, size);
	}
	/* Last, so that a recording that is cut off claims only the files that it has. */
	pthread_mutex_lock(&output->lock);
	output->nr_items += file->nr_items;
	add_locked(output, &record);
	flush_locked(output);
	pthread_mutex_unlock(&output->lock);
}

/*
 * Read after the clock, the TSC would put JIT code later than it may first have run. An
 * interruption between the two would put it before the code that it replaces has finished, so the
 * quickest of several readings counts.
 */
struct sideband read_both_clocks(void)
{
	struct sideband record = { .type = SIDEBAND_MONOTONIC };
	uint64_t quickest = UINT64_MAX;

	for (int i = 0; i < CLOCK_READINGS; i++) {
		uint64_t tsc = tsc_now();
		uint64_t ns = monotonic_ns();
		uint64_t ticks = tsc_now() - tsc;

		if (ticks <= quickest) {
			quickest = ticks;
			record.tsc = tsc;
			record.count = ns;
		}
	}
	return record;
}
