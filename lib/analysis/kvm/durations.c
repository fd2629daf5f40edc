// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * Up to PTMOD_KVM_EXACT_SAMPLES durations are kept, and percentiles are exact. Past that, @cells
 * is a histogram with a length of 0, so that sorting leaves it alone. Count, total, minimum and
 * maximum are always exact.
 */
#include <math.h>

#include "analysis/kvm/durations.h"

/* A bucket is a number's top bits and their place, as in floating point. */
#define FRACTION_BITS 7
#define NR_BUCKETS ((64 - FRACTION_BITS + 1) << FRACTION_BITS)

static size_t bucket_of(uint64_t value)
{
	unsigned int shift = 63 - __builtin_clzll(value | 1 << FRACTION_BITS) - FRACTION_BITS;

	return ((size_t)shift << FRACTION_BITS) + (value >> shift);
}

static uint64_t middle_of(size_t bucket)
{
	unsigned int shift = max_u64(bucket >> FRACTION_BITS, 1) - 1;

	return ((bucket - ((size_t)shift << FRACTION_BITS)) << shift) + (1ull << shift) / 2;
}

static int become_histogram(struct durations *times)
{
	uint64_t *buckets = calloc(NR_BUCKETS, sizeof(*buckets));

	if (!buckets)
		return -ENOMEM;
	vec_for_each(value, &times->cells)
		buckets[bucket_of(*value)]++;
	vec_free(&times->cells);
	times->cells.at = buckets;
	return 0;
}

int durations_add(struct durations *times, uint64_t duration)
{
	double distance = (double)duration - times->mean;

	if (times->count == PTMOD_KVM_EXACT_SAMPLES && become_histogram(times))
		return -ENOMEM;
	if (times->count >= PTMOD_KVM_EXACT_SAMPLES)
		times->cells.at[bucket_of(duration)]++;
	else if (vec_push(&times->cells, duration))
		return -ENOMEM;
	times->min = times->count++ ? min_u64(times->min, duration) : duration;
	times->max = max_u64(times->max, duration);
	times->total += duration;
	/* Welford's method: a plain sum of squares would lose the variance to rounding. */
	times->mean += distance / (double)times->count;
	times->squares += distance * ((double)duration - times->mean);
	return 0;
}

static int compare_durations(const void *left, const void *right)
{
	const uint64_t *a = left, *b = right;

	return compare_u64(*a, *b);
}

static uint64_t percentile(const struct durations *times, unsigned int percent)
{
	uint64_t rank = (times->count * percent + 99) / 100, seen = 0;
	size_t bucket = 0;

	if (times->count <= PTMOD_KVM_EXACT_SAMPLES)
		return times->cells.at[rank - 1];
	while ((seen += times->cells.at[bucket]) < rank)
		bucket++;
	return min_u64(max_u64(middle_of(bucket), times->min), times->max);
}

void durations_sum_up(struct durations *times, struct ptmod_kvm_row *row)
{
	double count = (double)times->count;

	vec_sort(&times->cells, compare_durations);
	row->samples = times->count;
	row->total_ns = times->total;
	row->min_ns = times->min;
	row->max_ns = times->max;
	row->median_ns = percentile(times, 50);
	row->p99_ns = percentile(times, 99);
	row->mean_ns = (double)times->total / count;
	row->mean_error = 0;
	if (times->count > 1 && times->mean > 0)
		row->mean_error = sqrt(times->squares / (count - 1) / count) / times->mean;
}

void durations_free(struct durations *times)
{
	vec_free(&times->cells);
}
