/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* The end of a recording's file, which is all that its write queues share. */
#ifndef PTMOD_RECORDING_PTM_APPENDER_H
#define PTMOD_RECORDING_PTM_APPENDER_H

#include "recording/ptm/format.h"
#include "util/thread_pool.h"

struct queue;

/* A chunk on its way to the file. */
struct queued {
	struct queued *next;
	struct queue *queue;
	struct queued *trace; /* of a chunk of spans: the one that must directly follow, or NULL */
	uint64_t after; /* the same: how many chunks of sideband must be in the file before it */
	size_t nr_items; /* its records, and what the files that those complete hold of the like */
	bool packed;
	struct ptm_chunk chunk;
	uint8_t payload[];
};

struct queued_list {
	struct queued *first, *last;
};

static inline void queued_list_add(struct queued_list *list, struct queued *queued)
{
	queued->next = NULL;
	*(list->first ? &list->last->next : &list->first) = queued;
	list->last = queued;
}

static inline struct queued *queued_list_take(struct queued_list *list)
{
	struct queued *queued = list->first;

	list->first = queued->next;
	return queued;
}

struct appender {
	/* Set these three, and zero the rest. */
	int fd;
	int niceness; /* added to its thread's, if that is allowed */
	void (*written)(struct queued *queued); /* takes a chunk back; no lock is held */

	/* Relaxed atomics, which publish nothing else. */
	int error; /* the first */
	int spare_cpus; /* that neither writing nor packing needs just now; may be negative */
	uint64_t write_cost; /* see cost_add() */

	struct thread_pool pool; /* of one thread; its lock guards the lists */
	struct queued_list urgent, trace;

	/* Only that thread uses these while it runs. */
	uint64_t position;
	uint64_t least_size; /* of a file from which a reader takes all that is in this one */
	uint64_t nr_sideband; /* chunks */
};

/* Writes the file's header and starts the thread. Errors are negative errno values. */
int appender_open(struct appender *appender);

/* Once all chunks have come back. It may have failed to open. */
void appender_close(struct appender *appender);

/* Takes a packed chunk and its trace, and never waits. After an error, nothing more is written. */
void appender_add(struct appender *appender, struct queued *queued);

/* A moving mean in ns for each KiB, with work on @bytes that took from @began until now. */
uint64_t cost_add(uint64_t mean, uint64_t began, size_t bytes);

void appender_fail(struct appender *appender, int error);

static inline int appender_error(const struct appender *appender)
{
	return __atomic_load_n(&appender->error, __ATOMIC_RELAXED);
}

#endif
