// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
#include "decode/tally.h"

int tally_init(struct tally *tally, struct image *image, const struct ptmod_decode_opts *opts)
{
	memset(tally, 0, sizeof(*tally));
	tally->opts = opts;
	return worker_init(&tally->worker, image, opts->cache_bytes, false);
}

void tally_fini(struct tally *tally)
{
	counts_free(&tally->counts);
	job_fini(&tally->job);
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

int tally_add(struct tally *tally, const struct piece *piece, struct ptmod_error *err)
{
	job_start(&tally->job, piece, tally->opts);
	tally->totals.pieces++;
	do {
		struct subtotals subtotals;
		int ret;

		if (worker_is_spent(&tally->worker) &&
		    (tally_harvest(tally) || worker_flush(&tally->worker)))
			return error_nomem(err);
		if (tally->unsettled_bytes > RUNS_MAX_UNSETTLED_BYTES)
			tally_settle(tally);
		ret = job_run(&tally->job, &tally->worker, NULL, &subtotals, err);
		tally->unsettled_bytes += subtotals.trace_bytes + 1;
		totals_add(&tally->totals, &subtotals, 0);
		if (ret)
			return ret;
	} while (!job_is_done(&tally->job));
	return 0;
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
