/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* The end of a recording's file, which is all that its write queues share. */
#ifndef PTMOD_RECORDING_PTM_APPENDER_H
#define PTMOD_RECORDING_PTM_APPENDER_H

#include <pthread.h>

#include "recording/ptm/format.h"

/* A chunk on its way to the file. */
struct queued {
	struct queued *next;
	struct queued *trace; /* of a chunk of spans: the one that must directly follow, or NULL */
	uint64_t after; /* the same: how many chunks of sideband must be in the file before it */
	size_t nr_items; /* its records, and what the files that those complete hold of the like */
	bool packed;
	struct ptm_chunk chunk;
	uint8_t payload[];
};

struct appender {
	int fd;
	int error; /* the first; a relaxed atomic, as it publishes nothing else */
	unsigned int nr_urgent; /* the same; threads that wait to append anything but trace */

	pthread_mutex_t lock; /* guards the rest, and is held while writing */
	pthread_cond_t urgent_done;
	uint64_t position;
	uint64_t least_size; /* of a file from which a reader takes all that is in this one */
	uint64_t nr_sideband; /* chunks */
};

/* Writes the file's header. Errors are negative errno values. */
int appender_init(struct appender *appender, int fd);

/* Writes a packed chunk and its trace. After an error, nothing more is written. */
void appender_write(struct appender *appender, struct queued *queued);

void appender_fail(struct appender *appender, int error);

static inline int appender_error(const struct appender *appender)
{
	return __atomic_load_n(&appender->error, __ATOMIC_RELAXED);
}

#endif
