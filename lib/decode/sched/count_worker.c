// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * Counting on one thread. A count passes from its run (32 bits) to the run's nodes when it is
 * settled, and from there to the sorted list when it is collected. It is in one of the three at any
 * time, and is collected before a flush.
 */
#include "decode/sched/count_worker.h"

int count_worker_init(struct count_worker *worker, struct image *image,
		      const struct ptmod_decode_opts *opts)
{
	memset(worker, 0, sizeof(*worker));
	worker->opts = opts;
	return code_cache_init(&worker->code, image, opts->cache_bytes, false);
}

void count_worker_fini(struct count_worker *worker)
{
	counts_free(&worker->counts);
	for (unsigned int i = 0; i < BATCH_LANES; i++)
		unit_decoder_fini(&worker->decoders[i]);
	code_cache_fini(&worker->code);
}

void count_worker_settle(struct count_worker *worker)
{
	if (worker->unsettled_bytes)
		runs_settle(&worker->code.runs);
	worker->unsettled_bytes = 0;
}

static uint64_t instructions_in_cache(struct count_worker *worker)
{
	const struct cache *cache = &worker->code.cache;
	const struct node *nodes = cache->nodes.at;
	uint64_t sum = 0;

	count_worker_settle(worker);
	for (size_t i = 0; i < cache->nr_nodes; i++)
		sum += nodes[i].count * nodes[i].nr_insns;
	return sum;
}

int count_worker_collect(struct count_worker *worker)
{
	uint64_t instructions = instructions_in_cache(worker);

	if (instructions && counts_collect(&worker->counts, &worker->code.cache))
		return -ENOMEM;
	worker->instructions_collected += instructions;
	return 0;
}

int count_worker_take_counts(struct count_worker *worker, struct counts *counts)
{
	return count_worker_collect(worker) ?: counts_merge(counts, &worker->counts);
}

/* Makes the cache fit for more work. No slow path may be attached to it. */
static int make_room(struct count_worker *worker, struct ptmod_error *err)
{
	if (code_cache_needs_flush(&worker->code) &&
	    (count_worker_collect(worker) || code_cache_flush(&worker->code)))
		return error_nomem(err);
	return 0;
}

static void start_unit(struct count_worker *worker, struct unit_decoder *decoder,
		       const struct work_unit *unit)
{
	unit_decoder_start(decoder, unit, worker->opts);
	worker->totals.pieces++;
	code_cache_review(&worker->code);
}

static void add_subtotals(struct count_worker *worker, const struct subtotals *subtotals)
{
	totals_add(&worker->totals, subtotals, 0);
	/* Never 0 after any work, since 0 means that there is nothing to settle. */
	worker->unsettled_bytes += subtotals->trace_bytes + 1;
	if (worker->unsettled_bytes > RUNS_MAX_UNSETTLED_BYTES) {
		count_worker_settle(worker);
		worker->unsettled_bytes = 1; /* other lanes may be under way */
	}
}

static int finish_unit(struct count_worker *worker, struct unit_decoder *decoder,
		       struct ptmod_error *err)
{
	int ret = 0;

	decoder->slow.in_batch = false;
	while (!ret && !unit_decoder_is_done(decoder)) {
		struct subtotals subtotals = { 0 };

		ret = make_room(worker, err) ?:
			      driver_run(decoder, &worker->code, NULL, &subtotals, err);
		add_subtotals(worker, &subtotals);
	}
	return ret;
}

int count_worker_add(struct count_worker *worker, const struct work_unit *unit,
		     struct ptmod_error *err)
{
	start_unit(worker, worker->decoders, unit);
	return finish_unit(worker, worker->decoders, err);
}

struct feeder {
	struct count_worker *worker;
	work_unit_source *source;
	void *arg;
	bool drained;
	uint64_t bytes_told;
	bool attached[BATCH_LANES];
	int ret;
	struct ptmod_error *err;
};

static void detach_lane(struct feeder *feeder, unsigned int index)
{
	struct subtotals subtotals;

	if (!feeder->attached[index])
		return;
	feeder->attached[index] = false;
	slow_path_detach(&feeder->worker->decoders[index].slow, &subtotals);
	add_subtotals(feeder->worker, &subtotals);
}

static bool take_unit(struct feeder *feeder, struct unit_decoder *decoder)
{
	uint64_t done = feeder->worker->totals.trace_bytes - feeder->bytes_told;
	struct work_unit unit;

	feeder->bytes_told += done;
	feeder->drained = feeder->drained || !feeder->source(feeder->arg, &unit, done);
	if (!feeder->drained)
		start_unit(feeder->worker, decoder, &unit);
	return !feeder->drained;
}

/* The lane_feed of the batch scheduler. A lane stays attached until its unit is done. */
static struct slow_path *feed_lane(void *arg, unsigned int index)
{
	struct feeder *feeder = arg;
	struct code_cache *code = &feeder->worker->code;
	struct unit_decoder *decoder = &feeder->worker->decoders[index];

	if (feeder->attached[index])
		exec_context_regain_cache(&decoder->slow.exec);
	while (!feeder->ret && !code->cache.failed && !code_cache_is_full(code)) {
		if (unit_decoder_is_done(decoder)) {
			detach_lane(feeder, index);
			if (!take_unit(feeder, decoder))
				break;
		}
		if (!feeder->attached[index])
			slow_path_attach(&decoder->slow, code, NULL);
		feeder->attached[index] = true;
		decoder->slow.in_batch = true;
		feeder->ret = unit_decoder_advance(decoder, feeder->err);
		if (decoder->slow.wants_fast_path)
			return &decoder->slow;
	}
	return NULL;
}

int count_worker_add_all(struct count_worker *worker, work_unit_source *source, void *arg,
			 struct ptmod_error *err)
{
	struct feeder feeder = { .worker = worker,
				 .source = source,
				 .arg = arg,
				 .err = err,
				 .bytes_told = worker->totals.trace_bytes };

	/* An empty unit is done at once, so each lane begins by asking for work. */
	for (unsigned int i = 0; i < BATCH_LANES; i++)
		unit_decoder_start(&worker->decoders[i], &(struct work_unit){ 0 }, worker->opts);

	while (!batch_avx2_supported() && !feeder.ret && take_unit(&feeder, worker->decoders))
		feeder.ret = finish_unit(worker, worker->decoders, err);

	/* The batch scheduler pauses whenever the cache is full. */
	while (!feeder.ret && !feeder.drained) {
		feeder.ret = make_room(worker, err);
		if (!feeder.ret)
			batch_sched_run(&worker->code, false, feed_lane, &feeder);
		for (unsigned int i = 0; i < BATCH_LANES; i++)
			detach_lane(&feeder, i);
		if (!feeder.ret && worker->code.cache.failed)
			feeder.ret = error_nomem(err);
	}
	/* The last few lanes are quicker one after the other. */
	for (unsigned int i = 0; !feeder.ret && i < BATCH_LANES; i++)
		feeder.ret = finish_unit(worker, &worker->decoders[i], err);
	return feeder.ret;
}

void count_worker_totals(struct count_worker *worker, struct ptmod_totals *totals,
			 unsigned int index)
{
	worker->totals.instructions =
		worker->instructions_collected + instructions_in_cache(worker);
	worker->totals.cache_bytes = code_cache_bytes(&worker->code);
	worker->totals.cache_flushes = worker->code.flushes;
	totals_merge(totals, &worker->totals, index);
}

void count_worker_reset(struct count_worker *worker)
{
	count_worker_settle(worker);
	cache_clear_counts(&worker->code.cache);
	counts_free(&worker->counts);
	worker->totals = (struct ptmod_totals){ 0 };
	worker->instructions_collected = 0;
	worker->code.flushes = 0;
}
