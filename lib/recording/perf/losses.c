// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * The kernel puts a LOST record before the first that fits again, so a loss lies between that and
 * the ring's record before. Of one that lasts to the end there is only each event's total, which
 * perf 6.1 and later append as LOST_SAMPLES records without a time.
 */
#include "recording/perf/losses.h"

#define MAX_RINGS (1 << 20)
#define SMALLEST_RING 4096

int perf_losses_note(struct perf_losses *losses, const struct perf_record *record, int32_t ring,
		     struct sideband *out)
{
	uint64_t *last, *bytes, count;

	if (record->type == PERF_RECORD_LOST_SAMPLES && !out->tsc &&
	    perf_record_body(record, &count, sizeof(count)))
		losses->counted += count;
	if (record->type == PERF_RECORD_LOST) {
		last = map_find(&losses->last_tsc, ring, 0);
		losses->told += perf_record_lost(record);
		out->lost.since = last && out->tsc ? min_u64(*last, out->tsc) : 0;
		out->lost.until = out->tsc ?: UINT64_MAX;
	}
	if (!out->tsc || losses->bytes.len == MAX_RINGS)
		return 0;
	last = map_insert(&losses->last_tsc, ring, 0);
	bytes = map_insert(&losses->bytes, ring, 0);
	if (!last || !bytes)
		return -ENOMEM;
	*last = out->tsc;
	*bytes += sizeof(struct perf_event_header) + record->size;
	return 0;
}

/* It may have been any ring that had enough in it to be full. The sizes leave out sample ids. */
bool perf_losses_at_end(const struct perf_losses *losses, struct sideband *out)
{
	uint64_t since = UINT64_MAX;

	for (size_t i = 0; i < losses->bytes.cap; i++) {
		const struct map_slot *ring = &losses->bytes.slots[i];

		if (ring->used && ring->value >= SMALLEST_RING / 4)
			since = min_u64(since, *map_find(&losses->last_tsc, ring->key1, 0));
	}
	*out = (struct sideband){
		.type = SIDEBAND_LOST,
		.lost = { losses->counted - losses->told, since == UINT64_MAX ? 0 : since,
			  UINT64_MAX },
	};
	return losses->counted > losses->told;
}

void perf_losses_free(struct perf_losses *losses)
{
	map_free(&losses->last_tsc);
	map_free(&losses->bytes);
}
