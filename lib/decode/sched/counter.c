// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/* Counting a whole trace: each worker takes the next work unit, and their counts merge at the end. */
#include <pthread.h>

#include "decode/sched/count_worker.h"
#include "util/thread.h"

/* A worker with less would not fill its lanes, nor earn back its cold cache. */
#define BYTES_PER_WORKER (BATCH_LANES * WORK_UNIT_SIZE)

/* One thread lists this many caches sooner than each thread its own, with a merge after. */
#define MAX_CACHES_LISTED 4

struct worker_slot {
	struct ptmod_counter *counter;
	struct count_worker *worker; /* made when it first has work */
	pthread_t thread;
	int ret;
	struct ptmod_error err;
};

struct ptmod_counter {
	struct ptmod_trace *trace;
	struct ptmod_decode_opts opts;
	struct worker_slot *slots;
	struct counts counts;
	struct ptmod_totals totals;

	pthread_mutex_t lock; /* for all below */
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
		counter->slots = calloc(counter->opts.jobs, sizeof(*counter->slots));
		ret = counter->slots ? 0 : error_nomem(err);
	}
	if (ret) {
		free(counter);
		return ret;
	}
	counter->trace = trace;
	pthread_mutex_init(&counter->lock, NULL);
	for (uint32_t i = 0; i < counter->opts.jobs; i++)
		counter->slots[i].counter = counter;
	*out = counter;
	return 0;
}

void ptmod_counter_close(struct ptmod_counter *counter)
{
	if (!counter)
		return;
	for (uint32_t i = 0; i < counter->opts.jobs; i++) {
		if (counter->slots[i].worker)
			count_worker_fini(counter->slots[i].worker);
		free(counter->slots[i].worker);
	}
	counts_free(&counter->counts);
	pthread_mutex_destroy(&counter->lock);
	free(counter->slots);
	free(counter);
}

static bool next_unit(struct ptmod_counter *counter, struct work_unit *unit)
{
	struct split *split = &counter->split;

	while (split->stream < counter->trace->streams.len) {
		if (split_next(split, unit))
			return true;
		split_init(split, counter->trace, split->stream + 1, &counter->opts);
	}
	return false;
}

static bool give_unit(void *arg, struct work_unit *unit, uint64_t bytes_done)
{
	struct worker_slot *slot = arg;
	struct ptmod_counter *counter = slot->counter;
	const struct ptmod_decode_opts *opts = &counter->opts;
	bool more;

	pthread_mutex_lock(&counter->lock);
	counter->bytes_done += bytes_done;
	bytes_done = counter->bytes_done;
	more = !counter->failed && next_unit(counter, unit);
	pthread_mutex_unlock(&counter->lock);

	if (slot == counter->slots && opts->progress)
		opts->progress(opts->progress_arg, bytes_done, counter->bytes_total);
	return more;
}

static int make_worker(struct worker_slot *slot)
{
	struct count_worker *worker = malloc(sizeof(*worker));

	if (!worker ||
	    count_worker_init(worker, slot->counter->trace->image, &slot->counter->opts)) {
		free(worker);
		return error_nomem(&slot->err);
	}
	slot->worker = worker;
	return 0;
}

static void *count_units(void *arg)
{
	struct worker_slot *slot = arg;

	slot->ret = slot->worker ? 0 : make_worker(slot);
	if (!slot->ret)
		slot->ret = count_worker_add_all(slot->worker, give_unit, slot, &slot->err);
	if (!slot->ret) {
		/* This would otherwise be left to one thread. */
		count_worker_settle(slot->worker);
		return NULL;
	}
	pthread_mutex_lock(&slot->counter->lock);
	slot->counter->failed = true;
	pthread_mutex_unlock(&slot->counter->lock);
	return NULL;
}

static void *collect(void *arg)
{
	struct worker_slot *slot = arg;

	slot->ret =
		slot->worker && count_worker_collect(slot->worker) ? error_nomem(&slot->err) : 0;
	return NULL;
}

/* Runs @work for @nr_workers at once, the first on this thread. Returns the first error. */
static int run_workers(struct ptmod_counter *counter, uint32_t nr_workers, void *(*work)(void *),
		       struct ptmod_error *err)
{
	struct worker_slot *slots = counter->slots;
	uint32_t started = 1;

	while (started < nr_workers && !thread_start(&slots[started].thread, work, &slots[started]))
		started++;
	work(&slots[0]);
	for (uint32_t i = 1; i < nr_workers; i++) {
		if (i < started)
			pthread_join(slots[i].thread, NULL);
		else
			work(&slots[i]);
	}
	for (uint32_t i = 0; i < nr_workers; i++) {
		if (slots[i].ret && err)
			*err = slots[i].err;
		if (slots[i].ret)
			return slots[i].ret;
	}
	return 0;
}

int ptmod_counter_run(struct ptmod_counter *counter, struct ptmod_error *err)
{
	split_init(&counter->split, counter->trace, 0, &counter->opts);
	counter->bytes_total = split_total_bytes(counter->trace, &counter->opts);
	counter->bytes_done = 0;
	counter->failed = false;
	return run_workers(counter,
			   min_u64(counter->opts.jobs, counter->bytes_total / BYTES_PER_WORKER + 1),
			   count_units, err);
}

int ptmod_counter_counts(struct ptmod_counter *counter, const struct ptmod_count **counts,
			 size_t *nr_counts, struct ptmod_error *err)
{
	uint32_t used = counter->opts.jobs;
	int ret;

	while (used > 1 && !counter->slots[used - 1].worker)
		used--;
	ret = run_workers(counter, used, collect, err);
	for (uint32_t i = 0; !ret && i < used; i++) {
		struct count_worker *worker = counter->slots[i].worker;

		if (worker && counts_merge(&counter->counts, &worker->counts))
			ret = error_nomem(err);
	}
	*counts = counts_at(&counter->counts);
	*nr_counts = ret ? 0 : counter->counts.len;
	return ret;
}

int ptmod_counter_list(struct ptmod_counter *counter, ptmod_counts_fn *take, void *arg,
		       struct ptmod_error *err)
{
	struct counts_taker taker = { take, arg };
	struct cache *caches[PTMOD_MAX_JOBS];
	bool all_in_caches = !counter->counts.len;
	const struct ptmod_count *counts;
	size_t nr_caches = 0, nr_counts;
	int ret;

	for (uint32_t i = 0; i < counter->opts.jobs; i++) {
		struct count_worker *worker = counter->slots[i].worker;

		if (!worker)
			continue;
		count_worker_settle(worker);
		caches[nr_caches++] = &worker->code.cache;
		all_in_caches &= !worker->counts.len;
	}
	if (all_in_caches && nr_caches && nr_caches <= MAX_CACHES_LISTED)
		return counts_list(caches, nr_caches, &taker) ? error_nomem(err) : 0;
	ret = ptmod_counter_counts(counter, &counts, &nr_counts, err);
	if (!ret && nr_counts)
		take(arg, counts, nr_counts);
	return ret;
}

const struct ptmod_totals *ptmod_counter_totals(struct ptmod_counter *counter)
{
	counter->totals = (struct ptmod_totals){ .jobs = counter->opts.jobs };
	for (uint32_t i = 0; i < counter->opts.jobs; i++) {
		if (counter->slots[i].worker)
			count_worker_totals(counter->slots[i].worker, &counter->totals, i);
	}
	return &counter->totals;
}

void ptmod_counter_reset(struct ptmod_counter *counter)
{
	for (uint32_t i = 0; i < counter->opts.jobs; i++) {
		if (counter->slots[i].worker)
			count_worker_reset(counter->slots[i].worker);
	}
	counts_free(&counter->counts);
}
