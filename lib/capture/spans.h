/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* Turns one ring's bytes and records into spans and losses. */
#ifndef PTMOD_CAPTURE_SPANS_H
#define PTMOD_CAPTURE_SPANS_H

#include "capture/consumer.h"
#include "uapi/ptmod.h"
#include "util/map.h"

/* A ring as it is at one moment. All that lies before the @_from fields is read, or overwritten. */
struct ring_view {
	const uint8_t *data;
	const struct ptmod_record *records;
	uint64_t data_size, nr_records; /* powers of two */
	uint64_t data_from, data_to;
	uint64_t record_from, record_to;
};

static inline const struct ptmod_record *view_record(const struct ring_view *view, uint64_t n)
{
	return &view->records[n & (view->nr_records - 1)];
}

/*
 * A flight recorder overwrites each CPU's ring at its own pace, so a thread's old trace on one CPU
 * can outlive its newer trace on another. Such trace is dropped, lest a snapshot have holes.
 */
struct cutoff {
	uint64_t tsc; /* of all threads, where it is unknown whose trace was overwritten */
	struct map by_thread;
};

struct spans {
	const struct consumers *consumers;
	uint32_t stream;
	int32_t cpu;
	bool timed; /* PTMOD_F_TIMED_SWITCHES */
	bool marked; /* and PTMOD_F_KERNEL */
	bool some_cpus; /* threads may also run on CPUs that are not traced */
	struct ptmod_cpu setup;

	uint64_t data_tail, record_tail;
	uint64_t first_tsc; /* of the snapshot under way, if @timed and overwritten; else 0 */
	struct trace_span span;
	bool inside; /* between a BEGIN and its end */
	bool announced; /* the consumers know of @span */
	bool skipped; /* trace was overwritten since the last span that was kept */

	/* Other threads read these. */
	uint64_t bytes, gaps, full_gaps;
};

/* Moves the start of @view past what @spans has taken, and past what is overwritten. */
void view_forget(struct ring_view *view, const struct spans *spans);

/*
 * Passes on what @view holds, and moves the tails. A record that lies beyond the view's data is
 * left for the next call. @cutoff may be NULL.
 */
int spans_consume(struct spans *spans, const struct ring_view *view, const struct cutoff *cutoff,
		  struct ptmod_error *err);

/* Passes on a GAP or LOST record, outside any span. */
int spans_pass_loss(struct spans *spans, const struct ptmod_record *record,
		    struct ptmod_error *err);

/* Adds to @cutoff what was overwritten between the tails and @view: 0 or -ENOMEM. */
int spans_find_cutoff(struct spans *spans, const struct ring_view *view, struct cutoff *cutoff);

#endif
