// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * Counting a whole trace: each worker takes the next work unit, and their counts merge at the end.
 * Sums do not depend on who counted what, so the result is the same for any number of workers.
 */
#include <pthread.h>

#include "decode/sched/count_worker.h"
#include "decode/sched/flow_counts.h"
#include "image/relocated.h"
#include "util/thread_pool.h"

/* A worker with less would not fill its lanes, nor earn back its cold cache. */
#define BYTES_PER_WORKER (BATCH_LANES * WORK_UNIT_SIZE)

/* One thread lists this many caches sooner than each thread its own, with a merge after. */
#define MAX_CACHES_LISTED 4

struct worker_slot {
	struct count_worker worker; /* zeroed, and so empty, until it first has work */
	int ret;
	struct ptmod_error err;
};

struct ptmod_counter {
	struct ptmod_trace *trace;
	struct ptmod_decode_opts opts;
	struct counts counts;
	struct ptmod_totals totals;
	struct ptmod_totals flow_totals; /* of what was not counted by the workers */
	pthread_t caller; /* of ptmod_counter_run(): the one thread that reports progress */
	struct worker_slot *slots; /* while workers run, each touches only its own */
	uint32_t nr_used;

	pthread_mutex_t lock; /* guards all below, while workers run */
	struct split split;
	uint64_t bytes_done, bytes_total;
	bool failed;
};

int ptmod_counter_open(struct ptmod_counter **out, struct ptmod_trace *trace,
		       const struct ptmod_decode_opts *opts, struct ptmod_error *err)
{
	struct ptmod_counter *counter = calloc(1, sizeof(*counter));
	int ret;

	*out = NULL;
	if (!counter)
		return error_nomem(err);
	ret = decode_opts_import(&counter->opts, opts, err);
	if (!ret) {
		trace_narrow_time(trace, &counter->opts.from_tsc, &counter->opts.to_tsc);
		counter->slots = calloc(counter->opts.jobs, sizeof(*counter->slots));
		ret = counter->slots ? 0 : error_nomem(err);
	}
	if (ret) {
		free(counter);
		return ret;
	}
	counter->trace = trace;
	pthread_mutex_init(&counter->lock, NULL);
	*out = counter;
	return 0;
}

void ptmod_counter_close(struct ptmod_counter *counter)
{
	if (!counter)
		return;
	for (uint32_t i = 0; i < counter->nr_used; i++)
		count_worker_fini(&counter->slots[i].worker);
	counts_free(&counter->counts);
	pthread_mutex_destroy(&counter->lock);
	free(counter->slots);
	free(counter);
}

static bool give_unit(void *arg, struct work_unit *unit, uint64_t bytes_done)
{
	struct ptmod_counter *counter = arg;
	const struct ptmod_decode_opts *opts = &counter->opts;
	struct split *split = &counter->split;
	bool more = false;

	pthread_mutex_lock(&counter->lock);
	counter->bytes_done += bytes_done;
	bytes_done = counter->bytes_done;
	while (!more && !counter->failed && split->stream < counter->trace->streams.len) {
		more = split_next(split, unit);
		if (!more)
			split_init(split, counter->trace, split->stream + 1, opts);
	}
	pthread_mutex_unlock(&counter->lock);

	if (opts->progress && pthread_equal(pthread_self(), counter->caller))
		opts->progress(opts->progress_arg, bytes_done, counter->bytes_total);
	return more;
}

static void count_units(void *arg, unsigned int index)
{
	struct ptmod_counter *counter = arg;
	struct worker_slot *slot = &counter->slots[index];
	struct count_worker *worker = &slot->worker;

	if (!worker->code.ceiling &&
	    count_worker_init(worker, counter->trace->image, &counter->opts))
		slot->ret = error_nomem(&slot->err);
	else
		slot->ret = count_worker_add_all(worker, give_unit, counter, &slot->err);
	if (!slot->ret) {
		/* This would otherwise be left to one thread. */
		count_worker_settle(worker);
		return;
	}
	pthread_mutex_lock(&counter->lock);
	counter->failed = true;
	pthread_mutex_unlock(&counter->lock);
}

static void collect(void *arg, unsigned int index)
{
	struct worker_slot *slot = (struct worker_slot *)arg + index;

	slot->ret = count_worker_collect(&slot->worker);
}

int ptmod_counter_run(struct ptmod_counter *counter, struct ptmod_error *err)
{
	uint32_t nr_workers;

	if (image_is_relocated(counter->trace->image))
		return flow_counts_add(&counter->counts, &counter->flow_totals, counter->trace,
				       &counter->opts, err);
	split_init(&counter->split, counter->trace, 0, &counter->opts);
	counter->bytes_total = split_total_bytes(counter->trace, &counter->opts);
	counter->bytes_done = 0;
	counter->failed = false;
	counter->caller = pthread_self();
	nr_workers = min_u64(counter->opts.jobs, counter->bytes_total / BYTES_PER_WORKER + 1);
	counter->nr_used = max_u64(counter->nr_used, nr_workers);
	thread_pool_run(nr_workers, count_units, counter);
	for (uint32_t i = 0; i < nr_workers; i++) {
		if (counter->slots[i].ret && err)
			*err = counter->slots[i].err;
		if (counter->slots[i].ret)
			return counter->slots[i].ret;
	}
	return 0;
}

int ptmod_counter_counts(struct ptmod_counter *counter, const struct ptmod_count **counts,
			 size_t *nr_counts, struct ptmod_error *err)
{
	struct worker_slot *slots = counter->slots;
	int ret = 0;

	thread_pool_run(counter->nr_used, collect, slots);
	for (uint32_t i = 0; !ret && i < counter->nr_used; i++)
		ret = slots[i].ret ?: counts_merge(&counter->counts, &slots[i].worker.counts);
	*counts = counts_at(&counter->counts);
	*nr_counts = ret ? 0 : counter->counts.len;
	return ret ? error_nomem(err) : 0;
}

int ptmod_counter_list(struct ptmod_counter *counter, ptmod_counts_fn *take, void *arg,
		       struct ptmod_error *err)
{
	struct counts_taker taker = { take, arg };
	struct cache *caches[PTMOD_MAX_JOBS];
	bool all_in_caches = !counter->counts.len;
	const struct ptmod_count *counts;
	size_t nr_counts;
	int ret;

	for (uint32_t i = 0; i < counter->nr_used; i++) {
		struct count_worker *worker = &counter->slots[i].worker;

		count_worker_settle(worker);
		caches[i] = &worker->code.cache;
		all_in_caches &= !worker->counts.len && caches[i]->nr_nodes;
	}
	if (all_in_caches && counter->nr_used && counter->nr_used <= MAX_CACHES_LISTED)
		return counts_list(caches, counter->nr_used, &taker) ? error_nomem(err) : 0;
	ret = ptmod_counter_counts(counter, &counts, &nr_counts, err);
	if (!ret && nr_counts)
		take(arg, counts, nr_counts);
	return ret;
}

const struct ptmod_totals *ptmod_counter_totals(struct ptmod_counter *counter)
{
	counter->totals = counter->flow_totals;
	counter->totals.jobs = counter->opts.jobs;
	for (uint32_t i = 0; i < counter->nr_used; i++)
		count_worker_totals(&counter->slots[i].worker, &counter->totals, i);
	return &counter->totals;
}

void ptmod_counter_reset(struct ptmod_counter *counter)
{
	for (uint32_t i = 0; i < counter->nr_used; i++)
		count_worker_reset(&counter->slots[i].worker);
	counter->flow_totals = (struct ptmod_totals){ 0 };
	counts_free(&counter->counts);
}
