// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * Sums of totals. Workers finish in any order, so the first gap is chosen by time and place, and
 * never by its arrival.
 */
#include "decode/engine/totals.h"

static bool comes_first(const struct ptmod_gap_total *a, const struct ptmod_gap_total *b)
{
	if (a->first_tsc != b->first_tsc)
		return a->first_tsc < b->first_tsc;
	if (a->first_stream != b->first_stream)
		return a->first_stream < b->first_stream;
	return a->first_offset < b->first_offset;
}

/* The size of a loss comes from the file, and can be anything. */
static uint64_t add_or_saturate(uint64_t a, uint64_t b)
{
	return a + b < a ? UINT64_MAX : a + b;
}

void gap_total_add(struct ptmod_gap_total *total, const struct ptmod_gap_total *more)
{
	uint64_t count = total->count + more->count;
	uint64_t bytes = add_or_saturate(total->bytes, more->bytes);

	if (more->count && (!total->count || comes_first(more, total)))
		*total = *more;
	total->count = count;
	total->bytes = bytes;
}

void totals_add(struct ptmod_totals *totals, const struct subtotals *more, unsigned int worker)
{
	totals->instructions += more->instructions;
	totals->trace_bytes += more->trace_bytes;
	totals->job_bytes[worker] += more->trace_bytes;
	totals->libipt_bytes += more->libipt_bytes;
	if (more->first_tsc && (!totals->first_tsc || more->first_tsc < totals->first_tsc))
		totals->first_tsc = more->first_tsc;
	totals->last_tsc = max_u64(totals->last_tsc, more->last_tsc);

	for (int cause = 0; cause < NR_GAP_CAUSES; cause++) {
		gap_total_add(&totals->by_cause[cause], &more->by_cause[cause]);
		totals->gaps += more->by_cause[cause].count;
		totals->lost_bytes =
			add_or_saturate(totals->lost_bytes, more->by_cause[cause].bytes);
	}
}

void totals_merge(struct ptmod_totals *totals, const struct ptmod_totals *more, unsigned int worker)
{
	struct subtotals subtotals = { .instructions = more->instructions,
				       .trace_bytes = more->trace_bytes,
				       .libipt_bytes = more->libipt_bytes,
				       .first_tsc = more->first_tsc,
				       .last_tsc = more->last_tsc };

	memcpy(subtotals.by_cause, more->by_cause, sizeof(subtotals.by_cause));
	totals_add(totals, &subtotals, worker);
	totals->pieces += more->pieces;
	totals->cache_bytes += more->cache_bytes;
	totals->cache_flushes += more->cache_flushes;
}
