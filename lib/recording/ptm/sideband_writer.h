/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/*
 * Puts records and files into a recording just as they are given. Threads may call at once.
 * Errors stay in the queue, where the writer's next call finds them.
 */
#ifndef PTMOD_RECORDING_PTM_SIDEBAND_WRITER_H
#define PTMOD_RECORDING_PTM_SIDEBAND_WRITER_H

#include "recording/ptm/write_queue.h"

struct output {
	struct queue *queue;
	pthread_mutex_t lock; /* guards the next three; held while queueing, to keep their order */
	VEC(uint8_t) records; /* held back */
	size_t nr_items; /* in those, as in struct queued */
	uint64_t nr_chunks; /* of records */
	uint64_t nr_files; /* a relaxed atomic: the numbers need only differ */
};

void output_record(struct output *output, const struct sideband *record);
void output_records(struct output *output, const struct sideband *records, size_t count);
__printf(2, 3) void output_warning(struct output *output, const char *format, ...);

/* Queues the records that are held back. Returns how many chunks of records there are by now. */
uint64_t output_flush(struct output *output);

/* A number for a file that is yet to be stored. */
uint64_t output_new_file(struct output *output);

struct output_file {
	uint64_t number, owner, size;
	enum sideband_role role;
	const void *bytes; /* or NULL to read @fd */
	int fd;
	struct ptmod_range unused[8]; /* offsets that need not be stored */
	size_t nr_unused;
	size_t nr_items; /* in it, that count against a reader's limits as records do */
};

void output_file(struct output *output, const struct output_file *file);

/* Says why the code of number @file is not in the recording. */
__printf(3, 4) void output_no_file(struct output *output, uint64_t file, const char *format, ...);

/* The time stamp counter; 0 where there is none. */
static inline uint64_t tsc_now(void)
{
#ifdef __x86_64__
	return __builtin_ia32_rdtsc();
#else
	return 0;
#endif
}

/* Both clocks at one moment, as SIDEBAND_MONOTONIC. */
struct sideband read_both_clocks(void);

#endif
