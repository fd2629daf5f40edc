/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* Totals that add up to the same in any order. */
#ifndef PTMOD_DECODE_ENGINE_TOTALS_H
#define PTMOD_DECODE_ENGINE_TOTALS_H

#include <ptmod/decode.h>

#include "util/base.h"

#define NR_GAP_CAUSES (PTMOD_GAP_OVERWRITTEN + 1)

/* The part of the totals that one work unit, or one batch of it, brings. A zeroed one is empty. */
struct subtotals {
	uint64_t instructions; /* of a flow; a counter adds up its nodes */
	uint64_t trace_bytes, libipt_bytes;
	uint64_t first_tsc, last_tsc;
	struct ptmod_gap_total by_cause[NR_GAP_CAUSES];
};

static inline void subtotals_add_time(struct subtotals *subtotals, uint64_t tsc)
{
	if (!subtotals->first_tsc || tsc < subtotals->first_tsc)
		subtotals->first_tsc = tsc;
	subtotals->last_tsc = max_u64(subtotals->last_tsc, tsc);
}

void gap_total_add(struct ptmod_gap_total *total, const struct ptmod_gap_total *more);

/* @worker did the work. */
void totals_add(struct ptmod_totals *totals, const struct subtotals *more, unsigned int worker);

/* Adds the totals of one worker. */
void totals_merge(struct ptmod_totals *totals, const struct ptmod_totals *more,
		  unsigned int worker);

#endif
