/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* One thread's execution counts, over any number of work units, on a cache that stays warm. */
#ifndef PTMOD_DECODE_SCHED_COUNT_WORKER_H
#define PTMOD_DECODE_SCHED_COUNT_WORKER_H

#include "decode/sched/counts.h"
#include "decode/sched/driver.h"
#include "decode/sched/batch_sched.h"

/* A count worker must not move. */
struct count_worker {
	const struct ptmod_decode_opts *opts;
	struct code_cache code;
	struct unit_decoder decoders[BATCH_LANES];
	struct counts counts; /* those that have left the cache */
	struct ptmod_totals totals; /* but for the instructions */
	uint64_t unsettled_bytes;
	uint64_t instructions_collected;
};

/* @opts are those from decode_opts_import(), and must outlive the count worker. Returns 0 or -ENOMEM. */
int count_worker_init(struct count_worker *worker, struct image *image,
		      const struct ptmod_decode_opts *opts);
void count_worker_fini(struct count_worker *worker);

/*
 * Counts a work unit. For trace in memory, give the work unit one span, .memory and .setup. To cut a
 * stream without a seam, let each span reach HEADER_MAX_SIZE past the PSB at which the next
 * starts, and set .to to that PSB.
 */
int count_worker_add(struct count_worker *worker, const struct work_unit *unit,
		     struct ptmod_error *err);

/* Returns false when there are no more. @bytes_done have been counted since the last call. */
typedef bool work_unit_source(void *arg, struct work_unit *unit, uint64_t bytes_done);

/* Counts all work units of @source. It has several at a time in hand, which is much faster. */
int count_worker_add_all(struct count_worker *worker, work_unit_source *source, void *arg,
			 struct ptmod_error *err);

/* Adds this count worker's totals, as those of @index. */
void count_worker_totals(struct count_worker *worker, struct ptmod_totals *totals,
			 unsigned int index);

/* Does now the part of the two calls above and below that takes the time. */
void count_worker_settle(struct count_worker *worker);

/* Brings @worker->counts up to date. Returns 0 or -ENOMEM. */
int count_worker_collect(struct count_worker *worker);

/* Moves all counts to @counts. The totals stay. Returns 0 or -ENOMEM. */
int count_worker_take_counts(struct count_worker *worker, struct counts *counts);

void count_worker_reset(struct count_worker *worker);

#endif
