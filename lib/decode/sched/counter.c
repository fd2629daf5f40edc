// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/* Counting a whole trace: each worker takes the next piece, and their counts merge at the end. */
#include <pthread.h>

#include "decode/sched/count_worker.h"
#include "util/thread.h"

/* A worker with less would not fill its lanes, nor earn back its cold cache. */
#define BYTES_PER_WORKER (RELAY_LANES * PIECE_SIZE)

/* One thread lists this many caches sooner than each thread its own, with a merge after. */
#define MAX_CACHES_LISTED 4

struct counter_worker {
	struct ptmod_counter *counter;
	struct tally *tally; /* made when it first has work */
	pthread_t thread;
	int ret;
	struct ptmod_error err;
};

struct ptmod_counter {
	struct ptmod_trace *trace;
	struct ptmod_decode_opts opts;
	struct counter_worker *workers;
	struct counts counts;
	struct ptmod_totals totals;

	pthread_mutex_t lock; /* for all below */
	struct plan plan;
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
		counter->workers = calloc(counter->opts.jobs, sizeof(*counter->workers));
		ret = counter->workers ? 0 : error_nomem(err);
	}
	if (ret) {
		free(counter);
		return ret;
	}
	counter->trace = trace;
	pthread_mutex_init(&counter->lock, NULL);
	for (uint32_t i = 0; i < counter->opts.jobs; i++)
		counter->workers[i].counter = counter;
	*out = counter;
	return 0;
}

void ptmod_counter_close(struct ptmod_counter *counter)
{
	if (!counter)
		return;
	for (uint32_t i = 0; i < counter->opts.jobs; i++) {
		if (counter->workers[i].tally)
			tally_fini(counter->workers[i].tally);
		free(counter->workers[i].tally);
	}
	counts_free(&counter->counts);
	pthread_mutex_destroy(&counter->lock);
	free(counter->workers);
	free(counter);
}

static bool next_piece(struct ptmod_counter *counter, struct piece *piece)
{
	struct plan *plan = &counter->plan;

	while (plan->stream < counter->trace->streams.len) {
		if (plan_next(plan, piece))
			return true;
		plan_init(plan, counter->trace, plan->stream + 1, &counter->opts);
	}
	return false;
}

static bool give_piece(void *arg, struct piece *piece, uint64_t bytes_done)
{
	struct counter_worker *worker = arg;
	struct ptmod_counter *counter = worker->counter;
	const struct ptmod_decode_opts *opts = &counter->opts;
	bool more;

	pthread_mutex_lock(&counter->lock);
	counter->bytes_done += bytes_done;
	bytes_done = counter->bytes_done;
	more = !counter->failed && next_piece(counter, piece);
	pthread_mutex_unlock(&counter->lock);

	if (worker == counter->workers && opts->progress)
		opts->progress(opts->progress_arg, bytes_done, counter->bytes_total);
	return more;
}

static int make_tally(struct counter_worker *worker)
{
	struct tally *tally = malloc(sizeof(*tally));

	if (!tally || tally_init(tally, worker->counter->trace->image, &worker->counter->opts)) {
		free(tally);
		return error_nomem(&worker->err);
	}
	worker->tally = tally;
	return 0;
}

static void *count_pieces(void *arg)
{
	struct counter_worker *worker = arg;

	worker->ret = worker->tally ? 0 : make_tally(worker);
	if (!worker->ret)
		worker->ret = tally_add_all(worker->tally, give_piece, worker, &worker->err);
	if (!worker->ret) {
		/* This would otherwise be left to one thread. */
		tally_settle(worker->tally);
		return NULL;
	}
	pthread_mutex_lock(&worker->counter->lock);
	worker->counter->failed = true;
	pthread_mutex_unlock(&worker->counter->lock);
	return NULL;
}

static void *harvest(void *arg)
{
	struct counter_worker *worker = arg;

	worker->ret = worker->tally && tally_harvest(worker->tally) ? error_nomem(&worker->err) : 0;
	return NULL;
}

/* Runs @work for @nr_workers at once, the first on this thread. Returns the first error. */
static int run_workers(struct ptmod_counter *counter, uint32_t nr_workers, void *(*work)(void *),
		       struct ptmod_error *err)
{
	struct counter_worker *workers = counter->workers;
	uint32_t started = 1;

	while (started < nr_workers &&
	       !thread_start(&workers[started].thread, work, &workers[started]))
		started++;
	work(&workers[0]);
	for (uint32_t i = 1; i < nr_workers; i++) {
		if (i < started)
			pthread_join(workers[i].thread, NULL);
		else
			work(&workers[i]);
	}
	for (uint32_t i = 0; i < nr_workers; i++) {
		if (workers[i].ret && err)
			*err = workers[i].err;
		if (workers[i].ret)
			return workers[i].ret;
	}
	return 0;
}

int ptmod_counter_run(struct ptmod_counter *counter, struct ptmod_error *err)
{
	plan_init(&counter->plan, counter->trace, 0, &counter->opts);
	counter->bytes_total = plan_total_bytes(counter->trace, &counter->opts);
	counter->bytes_done = 0;
	counter->failed = false;
	return run_workers(counter,
			   min_u64(counter->opts.jobs, counter->bytes_total / BYTES_PER_WORKER + 1),
			   count_pieces, err);
}

int ptmod_counter_counts(struct ptmod_counter *counter, const struct ptmod_count **counts,
			 size_t *nr_counts, struct ptmod_error *err)
{
	uint32_t used = counter->opts.jobs;
	int ret;

	while (used > 1 && !counter->workers[used - 1].tally)
		used--;
	ret = run_workers(counter, used, harvest, err);
	for (uint32_t i = 0; !ret && i < used; i++) {
		struct tally *tally = counter->workers[i].tally;

		if (tally && counts_merge(&counter->counts, &tally->counts))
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
		struct tally *tally = counter->workers[i].tally;

		if (!tally)
			continue;
		tally_settle(tally);
		caches[nr_caches++] = &tally->worker.cache;
		all_in_caches &= !tally->counts.len;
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
		if (counter->workers[i].tally)
			tally_totals(counter->workers[i].tally, &counter->totals, i);
	}
	return &counter->totals;
}

void ptmod_counter_reset(struct ptmod_counter *counter)
{
	for (uint32_t i = 0; i < counter->opts.jobs; i++) {
		if (counter->workers[i].tally)
			tally_reset(counter->workers[i].tally);
	}
	counts_free(&counter->counts);
}
