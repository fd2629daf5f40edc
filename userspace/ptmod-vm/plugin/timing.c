// SPDX-License-Identifier: GPL-2.0
/* The TSC, which follows the host's clock, and the timing packets. */
#include <time.h>

#include "model.h"

/* An MTC holds 8 bits, so a decoder must see one at least this often. */
#define MTC_STRIDE 128
/* A longer pause counts as stopped clocks. */
#define MTC_LONGEST_PAUSE (16ULL * MTC_STRIDE)

static uint64_t tsc_origin;

static uint64_t host_ticks(void)
{
	const uint64_t tsc_mhz = (uint64_t)CRYSTAL_HZ / 1000000 * TSC_PER_CRYSTAL;
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * tsc_mhz * 1000000 + now.tv_nsec * tsc_mhz / 1000;
}

void clock_start(uint64_t tsc)
{
	tsc_origin = host_ticks() - tsc;
}

uint64_t clock_tsc(void)
{
	return host_ticks() - tsc_origin;
}

static uint64_t mtc_ticks(const struct cpu *cpu)
{
	return (uint64_t)TSC_PER_CRYSTAL << FIELD(cpu->msr.ctl, CTL_MTC_FREQ);
}

/* The clocks start, or start again. */
void timing_start(struct cpu *cpu)
{
	struct timing *timing = &cpu->timing;

	packet_flush(cpu);
	timing->now = clock_tsc();
	timing->mtc = timing->now / mtc_ticks(cpu);
	timing->cyc_time = timing->now;
	if (!timing->ratio)
		timing->ratio = CORE_RATIO;
}

/* Sends a CYC that dates the next packet, if enough cycles have passed. */
void timing_cyc(struct cpu *cpu, uint64_t time)
{
	unsigned int threshold = FIELD(cpu->msr.ctl, CTL_CYC_THRESH);
	struct timing *timing = &cpu->timing;
	uint64_t scaled;

	if (!(cpu->msr.ctl & CTL_CYC_EN) || time <= timing->cyc_time)
		return;
	scaled = (time - timing->cyc_time) * timing->ratio + timing->cyc_rest;
	if (scaled / BASE_RATIO < (threshold ? BIT(threshold - 1) : 1))
		return;
	packet_cyc(cpu, scaled / BASE_RATIO);
	timing->cyc_rest = scaled % BASE_RATIO;
	timing->cyc_time = time;
}

/* TSC, TMA and CBR, for the time of the last tick. */
void timing_report(struct cpu *cpu)
{
	struct timing *timing = &cpu->timing;
	uint64_t crystal;

	if (!(cpu->msr.ctl & CTL_MTC_EN))
		timing->now = clock_tsc();
	crystal = timing->now / TSC_PER_CRYSTAL;
	if (cpu->msr.ctl & CTL_TSC_EN) {
		packet_timed(cpu, PKT_TSC,
			     timing->now + (cpu->context.guest ? cpu->svm.tsc_offset : 0), 7);
		if (cpu->msr.ctl & CTL_MTC_EN)
			packet_put(cpu, PKT_TMA,
				   (crystal & 0xffff) | (timing->now % TSC_PER_CRYSTAL) << 24, 5);
	}
	packet_put(cpu, PKT_CBR, timing->ratio, 2);
}

static void send_mtc(struct cpu *cpu, uint64_t period)
{
	packet_flush(cpu);
	timing_cyc(cpu, period * mtc_ticks(cpu));
	packet_put(cpu, PKT_MTC, period & 0xff, 1);
	cpu->timing.mtc = period;
}

/*
 * The emulated CPU is so slow that an MTC for every period would drown the flow. Silicon may drop
 * MTCs, and the model sends only as many as keep the time unambiguous.
 *
 * Out of context the clock is read only at the end, so of the MTCs since @before, the first and
 * the last that are not dropped stand for all.
 */
static void send_mtcs(struct cpu *cpu, uint64_t before)
{
	struct timing *timing = &cpu->timing;
	uint64_t period = timing->now / mtc_ticks(cpu);
	uint64_t first = before / mtc_ticks(cpu) + 1, earliest = period;

	if (!cpu->trace.context_en) {
		while (first < period && first - timing->mtc < MTC_STRIDE &&
		       happens(cpu, SW_DROP_MTC))
			first++;
		if (first < period && first - timing->mtc < MTC_STRIDE)
			send_mtc(cpu, first);
		earliest = MIN(first + 1, period);
	}
	if (period - timing->mtc > MTC_LONGEST_PAUSE && cpu->msr.ctl & CTL_TSC_EN) {
		timing_start(cpu);
		timing_report(cpu);
		return;
	}
	if (period - timing->mtc > MTC_LONGEST_PAUSE)
		timing->mtc = period - 1;
	while (period - timing->mtc > MTC_STRIDE)
		send_mtc(cpu, timing->mtc + MTC_STRIDE);
	while (period > timing->mtc && period >= earliest && happens(cpu, SW_DROP_MTC))
		period--;
	if (period > timing->mtc && period >= earliest)
		send_mtc(cpu, period);
}

static void send_every_mtc(struct cpu *cpu)
{
	while (cpu->timing.mtc < cpu->timing.now / mtc_ticks(cpu))
		send_mtc(cpu, cpu->timing.mtc + 1);
}

static void change_frequency(struct cpu *cpu)
{
	timing_start(cpu);
	cpu->timing.ratio = 8 + random_below(cpu, CORE_RATIO);
	timing_report(cpu);
}

/* Reads the clock. Never call it inside a group of packets that belong together. */
void timing_tick(struct cpu *cpu)
{
	uint64_t before = cpu->timing.now;

	cpu->timing.blocks = 0;
	cpu->timing.was_read = false;
	if (!(cpu->msr.ctl & (CTL_MTC_EN | CTL_CYC_EN)))
		return;
	cpu->timing.now = clock_tsc();
	if (cpu->msr.ctl & CTL_MTC_EN && switches[SW_EVERY_MTC])
		send_every_mtc(cpu);
	else if (cpu->msr.ctl & CTL_MTC_EN)
		send_mtcs(cpu, before);
	if (happens(cpu, SW_CBR))
		change_frequency(cpu);
}
