// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
#include "decode/sched/count_worker.h"

int tally_init(struct tally *tally, struct image *image, const struct ptmod_decode_opts *opts)
{
	memset(tally, 0, sizeof(*tally));
	tally->opts = opts;
	return worker_init(&tally->worker, image, opts->cache_bytes, false);
}

void tally_fini(struct tally *tally)
{
	counts_free(&tally->counts);
	for (unsigned int i = 0; i < RELAY_LANES; i++)
		job_fini(&tally->jobs[i]);
	worker_fini(&tally->worker);
}

void tally_settle(struct tally *tally)
{
	if (tally->unsettled_bytes)
		runs_settle(&tally->worker.runs);
	tally->unsettled_bytes = 0;
}

static uint64_t instructions_in_cache(struct tally *tally)
{
	const struct cache *cache = &tally->worker.cache;
	const struct node *nodes = cache->nodes.at;
	uint64_t sum = 0;

	tally_settle(tally);
	for (size_t i = 0; i < cache->nr_nodes; i++)
		sum += nodes[i].count * nodes[i].nr_insns;
	return sum;
}

int tally_harvest(struct tally *tally)
{
	uint64_t instructions = instructions_in_cache(tally);

	if (instructions && counts_harvest(&tally->counts, &tally->worker.cache))
		return -ENOMEM;
	tally->instructions_harvested += instructions;
	return 0;
}

int tally_take_counts(struct tally *tally, struct counts *counts)
{
	return tally_harvest(tally) ?: counts_merge(counts, &tally->counts);
}

/* Makes the cache fit for more work. No walker may be attached to it. */
static int make_room(struct tally *tally, struct ptmod_error *err)
{
	if (worker_is_spent(&tally->worker) &&
	    (tally_harvest(tally) || worker_flush(&tally->worker)))
		return error_nomem(err);
	return 0;
}

static void start_job(struct tally *tally, struct job *job, const struct piece *piece)
{
	job_start(job, piece, tally->opts);
	tally->totals.pieces++;
	worker_review(&tally->worker);
}

static void add_subtotals(struct tally *tally, const struct subtotals *subtotals)
{
	totals_add(&tally->totals, subtotals, 0);
	tally->unsettled_bytes += subtotals->trace_bytes + 1;
	if (tally->unsettled_bytes > RUNS_MAX_UNSETTLED_BYTES) {
		tally_settle(tally);
		tally->unsettled_bytes = 1; /* other lanes may be under way */
	}
}

static int finish_job(struct tally *tally, struct job *job, struct ptmod_error *err)
{
	int ret = 0;

	job->walker.in_relay = false;
	while (!ret && !job_is_done(job)) {
		struct subtotals subtotals = { 0 };

		ret = make_room(tally, err) ?: job_run(job, &tally->worker, NULL, &subtotals, err);
		add_subtotals(tally, &subtotals);
	}
	return ret;
}

int tally_add(struct tally *tally, const struct piece *piece, struct ptmod_error *err)
{
	start_job(tally, tally->jobs, piece);
	return finish_job(tally, tally->jobs, err);
}

struct feeder {
	struct tally *tally;
	tally_source *source;
	void *arg;
	bool drained;
	uint64_t bytes_told;
	bool attached[RELAY_LANES];
	int ret;
	struct ptmod_error *err;
};

static void detach_lane(struct feeder *feeder, unsigned int index)
{
	struct subtotals subtotals;

	if (!feeder->attached[index])
		return;
	feeder->attached[index] = false;
	walker_detach(&feeder->tally->jobs[index].walker, &subtotals);
	add_subtotals(feeder->tally, &subtotals);
}

static bool take_piece(struct feeder *feeder, struct job *job)
{
	uint64_t done = feeder->tally->totals.trace_bytes - feeder->bytes_told;
	struct piece piece;

	feeder->bytes_told += done;
	feeder->drained = feeder->drained || !feeder->source(feeder->arg, &piece, done);
	if (!feeder->drained)
		start_job(feeder->tally, job, &piece);
	return !feeder->drained;
}

static struct walker *feed_relay(void *arg, unsigned int index)
{
	struct feeder *feeder = arg;
	struct worker *worker = &feeder->tally->worker;
	struct job *job = &feeder->tally->jobs[index];

	if (feeder->attached[index])
		track_regain_cache(&job->walker.track);
	while (!feeder->ret && !worker->cache.failed && !worker_is_full(worker)) {
		if (job_is_done(job)) {
			detach_lane(feeder, index);
			if (!take_piece(feeder, job))
				break;
		}
		if (!feeder->attached[index])
			walker_attach(&job->walker, worker, NULL);
		feeder->attached[index] = true;
		job->walker.in_relay = true;
		feeder->ret = job_advance(job, feeder->err);
		if (job->walker.wants_sprint)
			return &job->walker;
	}
	return NULL;
}

int tally_add_all(struct tally *tally, tally_source *source, void *arg, struct ptmod_error *err)
{
	struct feeder feeder = { .tally = tally,
				 .source = source,
				 .arg = arg,
				 .err = err,
				 .bytes_told = tally->totals.trace_bytes };

	for (unsigned int i = 0; i < RELAY_LANES; i++)
		job_start(&tally->jobs[i], &(struct piece){ 0 }, tally->opts);

	while (!race_is_possible() && !feeder.ret && take_piece(&feeder, tally->jobs))
		feeder.ret = finish_job(tally, tally->jobs, err);

	/* The relay pauses whenever the cache is full. */
	while (!feeder.ret && !feeder.drained) {
		feeder.ret = make_room(tally, err);
		if (!feeder.ret)
			relay_run(&tally->worker, feed_relay, &feeder);
		for (unsigned int i = 0; i < RELAY_LANES; i++)
			detach_lane(&feeder, i);
		if (!feeder.ret && tally->worker.cache.failed)
			feeder.ret = error_nomem(err);
	}
	for (unsigned int i = 0; !feeder.ret && i < RELAY_LANES; i++)
		feeder.ret = finish_job(tally, &tally->jobs[i], err);
	return feeder.ret;
}

void tally_totals(struct tally *tally, struct ptmod_totals *totals, unsigned int worker)
{
	tally->totals.instructions = tally->instructions_harvested + instructions_in_cache(tally);
	tally->totals.cache_bytes = worker_bytes(&tally->worker);
	tally->totals.cache_flushes = tally->worker.flushes;
	totals_merge(totals, &tally->totals, worker);
}

void tally_reset(struct tally *tally)
{
	struct node *nodes = tally->worker.cache.nodes.at;

	tally_settle(tally);
	for (size_t i = 0; i < tally->worker.cache.nr_nodes; i++) {
		nodes[i].count = 0;
		nodes[i].taken = 0;
	}
	counts_free(&tally->counts);
	tally->totals = (struct ptmod_totals){ 0 };
	tally->instructions_harvested = 0;
	tally->worker.flushes = 0;
}
