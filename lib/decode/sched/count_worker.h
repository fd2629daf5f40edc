/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* One thread's execution counts, over any number of pieces, on a cache that stays warm. */
#ifndef PTMOD_DECODE_SCHED_COUNT_WORKER_H
#define PTMOD_DECODE_SCHED_COUNT_WORKER_H

#include "decode/sched/counts.h"
#include "decode/sched/unit_decoder.h"
#include "decode/sched/batch_sched.h"

/* A tally must not move. */
struct tally {
	const struct ptmod_decode_opts *opts;
	struct worker worker;
	struct job jobs[RELAY_LANES];
	struct counts counts; /* those that have left the cache */
	struct ptmod_totals totals; /* but for the instructions */
	uint64_t unsettled_bytes;
	uint64_t instructions_harvested;
};

/* @opts are those from decode_opts_import(), and must outlive the tally. Returns 0 or -ENOMEM. */
int tally_init(struct tally *tally, struct image *image, const struct ptmod_decode_opts *opts);
void tally_fini(struct tally *tally);

/*
 * Counts a piece. For trace in memory, give the piece one span, .memory and .setup. To cut a
 * stream without a seam, let each span reach HEADER_MAX_SIZE past the PSB at which the next
 * starts, and set .to to that PSB.
 */
int tally_add(struct tally *tally, const struct piece *piece, struct ptmod_error *err);

/* Returns false when there are no more. @bytes_done have been counted since the last call. */
typedef bool tally_source(void *arg, struct piece *piece, uint64_t bytes_done);

/* Counts all pieces of @source. It has several at a time in hand, which is much faster. */
int tally_add_all(struct tally *tally, tally_source *source, void *arg, struct ptmod_error *err);

/* Adds this tally's totals, as those of @worker. */
void tally_totals(struct tally *tally, struct ptmod_totals *totals, unsigned int worker);

/* Does now the part of the two calls above and below that takes the time. */
void tally_settle(struct tally *tally);

/* Brings @tally->counts up to date. Returns 0 or -ENOMEM. */
int tally_harvest(struct tally *tally);

/* Moves all counts to @counts. The totals stay. Returns 0 or -ENOMEM. */
int tally_take_counts(struct tally *tally, struct counts *counts);

void tally_reset(struct tally *tally);

#endif
