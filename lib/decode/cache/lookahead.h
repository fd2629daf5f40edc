/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/*
 * Longer keys at hot places. A longer key saves look-ups, but there are more of them to work out.
 * So now and then each place is reviewed: a busy one that meets few new keys looks further ahead, and
 * one that meets many less far. That changes the speed, and never the result.
 */
#ifndef PTMOD_DECODE_CACHE_LOOKAHEAD_H
#define PTMOD_DECODE_CACHE_LOOKAHEAD_H

#include "decode/cache/runs.h"

/* A review reads all runs and nodes, so enough must have been taken or added to pay for it. */
static inline bool lookahead_review_is_due(const struct runs *runs)
{
	uint64_t period = (64 << 10) + 8ull * (runs->nr_runs + runs->cache->nr_nodes);

	return runs->nr_taken > period << runs->idle_reviews ||
	       runs->nr_long_added > 1024 + runs_table_len(runs) / 8;
}

void lookahead_review(struct runs *runs);

#endif
