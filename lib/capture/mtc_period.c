// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * A CPU sends two bytes for each period even while it traces nothing else, which at the finest
 * default is 6 to 10 MB/s. So the less else there is to be in a ring, the longer the period.
 */
#include "capture/mtc_period.h"

#define FINE_NS 200
#define FILTERED_NS 1000
#define COARSE_NS 10000
#define NR_PERIODS 16
#define USUAL_CRYSTAL_KHZ 24000

static uint64_t period_ns(const struct ptmod_caps *caps, unsigned int period)
{
	uint64_t crystal_khz = 0;

	if (caps->cpuid_15[1])
		crystal_khz = (uint64_t)caps->tsc_khz * caps->cpuid_15[0] / caps->cpuid_15[1];
	return (1000000ULL << period) / (crystal_khz ?: USUAL_CRYSTAL_KHZ);
}

/* The shortest that lasts @least_ns, or else the longest; then longer ones up to @most_ns. */
static uint8_t choose(const struct ptmod_caps *caps, uint64_t least_ns, uint64_t most_ns)
{
	uint64_t chosen_ns = 0;
	uint8_t chosen = 0;

	for (unsigned int n = 0; n < NR_PERIODS; n++) {
		if (caps->mtc_periods & 1U << n &&
		    (chosen_ns < least_ns || period_ns(caps, n) <= most_ns)) {
			chosen = n;
			chosen_ns = period_ns(caps, n);
		}
	}
	return chosen;
}

uint8_t mtc_default_period(const struct ptmod_caps *caps, struct mtc_use use)
{
	if (use.no_branches)
		return choose(caps, COARSE_NS, 0);
	if (use.stack_switches)
		return choose(caps, FINE_NS, 0);
	if (use.filtered)
		return choose(caps, use.flight ? COARSE_NS : FILTERED_NS, 0);
	return choose(caps, FINE_NS, use.flight ? MTC_MAX_FINE_NS : 0);
}
