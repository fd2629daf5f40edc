// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * Choosing each node's lookahead from the counts of its runs.
 *
 * The truth is in the node's links; runs and return stacks hold copies. A stale copy only makes a
 * longer or shorter key, and every key gives the right flow.
 */
#include "decode/cache/lookahead.h"

/* Working out a run costs as much as this many look-ups. */
#define RUN_COST 64ull

/* Visits in one period: for any lookahead, and for each rare run to extend or to keep one. */
#define BUSY_VISITS 512
#define VISITS_TO_EXTEND (64 * RUN_COST)
#define VISITS_TO_KEEP (3 * RUN_COST)

#define MAX_IDLE_REVIEWS 5

/* In one period. Runs that were taken only once foretell how many new ones are to come. */
struct traffic {
	uint32_t visits, rare_runs;
};

static void measure_traffic(struct runs *runs, struct traffic *traffic)
{
	struct run_history *history = runs->history.at;
	const uint32_t *counts = runs->counts.at;

	for (uint32_t i = IDLE_RUN_INDEX + 1; i < runs->nr_runs; i++) {
		struct traffic *place = &traffic[history[i].start >> NODE_ID_SHIFT];
		uint32_t visits = counts[i] - history[i].count;

		history[i].count = counts[i];
		place->visits += visits;
		place->rare_runs += (visits <= 1) & (i >= runs->nr_reviewed);
	}
}

static unsigned int choose_lookahead(unsigned int lookahead, struct traffic traffic)
{
	if (lookahead && traffic.rare_runs > 2 &&
	    traffic.visits < traffic.rare_runs * VISITS_TO_KEEP)
		return lookahead - LOOKAHEAD_STEP;
	if (lookahead < LOOKAHEAD_MAX && traffic.visits >= BUSY_VISITS &&
	    traffic.visits > traffic.rare_runs * VISITS_TO_EXTEND)
		return lookahead + LOOKAHEAD_STEP;
	return lookahead;
}

/* Roughly the look-ups that the next period would save. */
static uint64_t gain_of_changes(const struct cache *cache, const struct traffic *traffic)
{
	const struct links *links = cache->links.at;
	uint64_t gain = 0;

	for (uint32_t i = 1; i < cache->nr_nodes; i++) {
		unsigned int lookahead = links[i].to[1] & NEXT_LOOKAHEAD;
		unsigned int chosen;

		if (likely(!lookahead && traffic[i].visits < BUSY_VISITS))
			continue;
		chosen = choose_lookahead(lookahead, traffic[i]);
		if (chosen > lookahead)
			gain += traffic[i].visits / (2 + lookahead / LOOKAHEAD_STEP);
		else if (chosen < lookahead)
			gain += traffic[i].rare_runs * RUN_COST;
	}
	return gain;
}

static void change_lookaheads(struct runs *runs, const struct traffic *traffic)
{
	struct links *links = runs->cache->links.at;

	for (uint32_t i = 1; i < runs->cache->nr_nodes; i++) {
		unsigned int lookahead = links[i].to[1] & NEXT_LOOKAHEAD;

		if (unlikely(lookahead || traffic[i].visits >= BUSY_VISITS))
			links[i].to[1] ^= lookahead ^ choose_lookahead(lookahead, traffic[i]);
	}
	runs_copy_lookaheads(runs);
	runs->has_lookahead = true;
}

void lookahead_review(struct runs *runs)
{
	struct traffic *traffic = calloc(runs->cache->nr_nodes, sizeof(*traffic));
	bool same_code = runs->nr_runs - runs->nr_reviewed < runs->nr_runs / 16;

	if (traffic)
		measure_traffic(runs, traffic);
	/* A change rewrites the whole table, and must save more than that. */
	if (traffic && gain_of_changes(runs->cache, traffic) > runs_table_len(runs)) {
		change_lookaheads(runs, traffic);
		runs->idle_reviews = 0;
	} else if (same_code && runs->idle_reviews < MAX_IDLE_REVIEWS) {
		runs->idle_reviews++;
	}
	free(traffic);

	runs->nr_taken = 0;
	runs->nr_reviewed = runs->nr_runs;
	runs->nr_long_added = 0;
}
