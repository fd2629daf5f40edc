/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/*
 * Decoding a whole trace on a pool of workers, either as a flow in time order or, much faster, as
 * execution counts. No result depends on the number of workers.
 */
#ifndef PTMOD_DECODE_H
#define PTMOD_DECODE_H

#include <ptmod/flow.h>
#include <ptmod/trace.h>

enum ptmod_engine {
	PTMOD_ENGINE_FAST,
	PTMOD_ENGINE_LIBIPT,
};

enum ptmod_side {
	PTMOD_SIDE_BOTH,
	PTMOD_SIDE_HOST,
	PTMOD_SIDE_GUEST,
};

struct ptmod_decode_opts {
	size_t size;
	uint32_t engine; /* enum ptmod_engine */
	uint32_t jobs; /* workers; 0 is one for each CPU */
	uint64_t cache_bytes; /* the ceiling of each worker's code cache */

	/* Keep only what matches all of these. Trace that cannot match is not read. */
	uint64_t from_tsc, to_tsc; /* [from, to); to == 0 is the end */
	int32_t pid, tid;
	int32_t vm;
	int32_t vcpu_plus_one;
	uint64_t cr3;
	uint32_t side; /* enum ptmod_side */

	/* Called now and then on the caller's thread, with bytes of trace. */
	void (*progress)(void *arg, uint64_t done, uint64_t total);
	void *progress_arg;

	/* More filters. Where a guest's task is unknown, they give a gap. */
	int32_t guest_pid, guest_tid;
	const char *guest_name; /* of the thread or its process; it must outlive the decoder */
};

/* The gaps of one cause, and the first of them. */
struct ptmod_gap_total {
	uint64_t count, bytes;
	uint64_t first_ip, first_tsc, first_offset;
	uint32_t first_stream, first_mapping;
};

#define PTMOD_MAX_JOBS 256

struct ptmod_totals {
	uint64_t instructions;
	uint64_t trace_bytes; /* that were decoded */
	uint64_t lost_bytes; /* in gaps */
	uint64_t gaps;
	uint64_t first_tsc, last_tsc;
	struct ptmod_gap_total by_cause[PTMOD_GAP_CAUSES_MAX];

	/* How the work was done. These differ from run to run. */
	uint64_t libipt_bytes;
	uint64_t pieces;
	uint64_t cache_bytes, cache_flushes;
	uint32_t jobs;
	uint64_t job_bytes[PTMOD_MAX_JOBS];
};

/*
 * One step of the flow: blocks that one thread ran under one timestamp, or else one event.
 *
 * The time is that of the trace before the blocks, so a call or return that ends a block happened
 * at about the time of the thread's next step. It is on the host's clock, never runs backwards
 * from one step to the next, and is 0 in a trace without time.
 */
struct ptmod_step {
	const struct ptmod_context *context;
	uint64_t tsc;
	const struct ptmod_block *const *blocks;
	size_t nr_blocks;
	const struct ptmod_event *event; /* NULL with blocks */
};

struct ptmod_flow;

PTMOD_API int ptmod_flow_open(struct ptmod_flow **flow, struct ptmod_trace *trace,
			      const struct ptmod_decode_opts *opts, struct ptmod_error *err);

/*
 * Returns 1 and the next step of all streams in time order, or 0 at the end. All that *@step
 * points to lasts until the next call.
 */
PTMOD_API int ptmod_flow_next(struct ptmod_flow *flow, const struct ptmod_step **step,
			      struct ptmod_error *err);

/* The totals so far; whole once ptmod_flow_next() has returned 0. */
PTMOD_API const struct ptmod_totals *ptmod_flow_totals(struct ptmod_flow *flow);

PTMOD_API void ptmod_flow_close(struct ptmod_flow *flow);

/* How often one instruction ran. This struct never grows. */
struct ptmod_count {
	uint64_t ip;
	uint64_t count;
	uint64_t taken; /* of a conditional branch */
	uint32_t mapping;
	uint8_t length;
	uint8_t insn_class; /* enum ptmod_class */
	uint8_t mode;
	uint8_t reserved;
};

/* Counts executions, and keeps its code caches warm from one run to the next. */
struct ptmod_counter;

/* @trace gives the code, and must outlive the counter. */
PTMOD_API int ptmod_counter_open(struct ptmod_counter **counter, struct ptmod_trace *trace,
				 const struct ptmod_decode_opts *opts, struct ptmod_error *err);

/* Decodes the whole trace and adds it to the counts. */
PTMOD_API int ptmod_counter_run(struct ptmod_counter *counter, struct ptmod_error *err);

/* Every instruction that ran, sorted by address and mapping. Valid until the next call. */
PTMOD_API int ptmod_counter_counts(struct ptmod_counter *counter, const struct ptmod_count **counts,
				   size_t *nr_counts, struct ptmod_error *err);

typedef void ptmod_counts_fn(void *arg, const struct ptmod_count *counts, size_t nr_counts);

/* The same list in parts, which takes less time and memory. No address is in two parts. */
PTMOD_API int ptmod_counter_list(struct ptmod_counter *counter, ptmod_counts_fn *take, void *arg,
				 struct ptmod_error *err);

PTMOD_API const struct ptmod_totals *ptmod_counter_totals(struct ptmod_counter *counter);

/* Zeroes the counts and totals. */
PTMOD_API void ptmod_counter_reset(struct ptmod_counter *counter);

PTMOD_API void ptmod_counter_close(struct ptmod_counter *counter);

#endif
