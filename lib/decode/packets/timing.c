// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * The clock's rare cases; the usual MTC and CYC are inline in timing.h.
 *
 * Each rounding is as in libipt, since times must equal its to the tick. A packet that cannot be
 * used gives a fault and leaves the time alone.
 */
#include "decode/packets/timing.h"

#define TSC_MASK ((1ull << 56) - 1)
#define TMA_CRYSTAL_MASK 0xffffu

/* A little under the 4096 cycles after which the CYC counter of a CPU with SKL168 wraps. */
#define SKL168_LOST_CYCLES 0xf00
#define SKL168_MAX_MTC_FREQ 9

static bool has_ratio(const struct timing *timing)
{
	return timing->config.cpuid_15_eax && timing->config.cpuid_15_ebx;
}

/* An MTC has only 8 bits of the count, so differences wrap at @crystal_mask. */
static uint32_t crystal_between(const struct timing *timing, uint32_t from, uint32_t to)
{
	return (to - from) & timing->crystal_mask;
}

static uint64_t crystal_to_ticks(const struct timing *timing, uint32_t crystal)
{
	if (crystal == 1u << timing->config.mtc_freq && timing->period_ticks)
		return timing->period_ticks;
	return (uint64_t)crystal * timing->config.cpuid_15_ebx / timing->config.cpuid_15_eax;
}

void timing_init(struct timing *timing, const struct timing_config *config)
{
	*timing = (struct timing){ .config = *config };
	timing->config.mtc_freq = min_u64(config->mtc_freq, TIMING_MAX_MTC_FREQ);
	timing->crystal_mask = (0x100u << timing->config.mtc_freq) - 1;
	if (has_ratio(timing))
		timing->period_ticks = crystal_to_ticks(timing, 1u << timing->config.mtc_freq);
}

void timing_reset(struct timing *timing)
{
	struct timing_config config = timing->config;

	timing_init(timing, &config);
}

static void set_rate(struct timing *timing, uint64_t ticks, uint64_t cycles)
{
	if (timing->config.no_calibration)
		return;
	timing->cal.rate = (ticks << TIMING_RATE_SHIFT) / cycles;
	timing->cal.has_rate = true;
}

int timing_tsc(struct timing *timing, uint64_t tsc, bool in_psb)
{
	struct timing_calibration *cal = &timing->cal;
	uint64_t cycles = cal->cycles - cal->cycles_at_tsc;

	/* Outside PSB+, a TSC means that the core's clock stood still for a while. */
	if (in_psb && cycles && cal->last_tsc && !cal->has_mtc)
		set_rate(timing, (tsc - cal->last_tsc) & TSC_MASK, cycles);
	cal->last_tsc = tsc;
	cal->cycles_at_tsc = cal->cycles;

	timing->tsc = tsc;
	timing->edge_tsc = tsc;
	timing->since_edge = 0;
	timing->crystal = 0;
	timing->lost_cyc = 0;
	timing->has_tsc = true;
	timing->awaits_tma = true;
	timing->has_crystal = false;
	return 0;
}

int timing_cbr(struct timing *timing, uint8_t ratio, bool in_psb)
{
	/* Outside PSB+, the frequency has changed. */
	if (!in_psb)
		timing->cal = (struct timing_calibration){ 0 };
	if (!ratio)
		return PTMOD_TIMING_BAD_PAYLOAD |
		       (timing->config.nom_freq ? PTMOD_TIMING_CALIBRATION : 0);
	if (timing->config.nom_freq)
		set_rate(timing, timing->config.nom_freq, ratio);
	timing->cbr = ratio;
	return 0;
}

int timing_tma(struct timing *timing, uint32_t crystal, uint32_t fast_counter)
{
	if (!timing->awaits_tma)
		return PTMOD_TIMING_BAD_CONTEXT;
	timing->awaits_tma = false;
	/* The fast counter is how far the TSC packet lay past the crystal's edge. */
	timing->edge_tsc -= fast_counter;
	timing->since_edge += fast_counter;
	timing->crystal = crystal & timing->crystal_mask;
	timing->crystal_at_cyc = timing->crystal;
	timing->has_crystal = timing->crystal_mask <= TMA_CRYSTAL_MASK;
	return 0;
}

/* CYCs have been dropped, so the cycles counted so far measure nothing. */
void timing_ovf(struct timing *timing)
{
	struct timing_calibration old = timing->cal;

	timing->cal = (struct timing_calibration){ 0 };
	if (timing->config.keep_rate_on_ovf) {
		timing->cal.rate = old.rate;
		timing->cal.has_rate = old.has_rate;
		timing->cal.after_psb = old.after_psb;
	}
}

/* Whether the first MTC period after a PSB shows the marks of erratum SKL168. */
static bool lacks_cycles(const struct timing *timing, uint32_t crystal, uint64_t cycles)
{
	uint64_t with_wrap = timing->cal.rate * (cycles + SKL168_LOST_CYCLES) >> TIMING_RATE_SHIFT;

	if (crystal > 1u << timing->config.mtc_freq)
		return true;
	return timing->config.mtc_freq <= SKL168_MAX_MTC_FREQ && timing->cal.has_rate &&
	       with_wrap < crystal_to_ticks(timing, crystal);
}

static int calibrate_at_mtc(struct timing *timing, uint32_t crystal)
{
	struct timing_calibration *cal = &timing->cal;
	uint32_t passed = crystal_between(timing, cal->last_crystal, crystal);
	uint64_t cycles = cal->cycles - cal->cycles_at_mtc;
	bool first = !cal->has_mtc, after_psb = cal->after_psb;

	cal->after_psb = false;
	/* A period without a CYC is measured together with the next. */
	if (!first && !cycles)
		return 0;
	cal->has_mtc = true;
	cal->last_crystal = crystal;
	cal->cycles_at_mtc = cal->cycles;
	if (first)
		return 0;
	if (!has_ratio(timing))
		return PTMOD_TIMING_CALIBRATION;
	if (!after_psb || !lacks_cycles(timing, passed, cycles))
		set_rate(timing, crystal_to_ticks(timing, passed), cycles);
	return 0;
}

int timing_mtc_any(struct timing *timing, uint32_t crystal)
{
	uint32_t passed = crystal_between(timing, timing->crystal, crystal);
	int faults = calibrate_at_mtc(timing, crystal);
	bool had_crystal = timing->has_crystal;

	/* An MTC that slips in before the TMA can be older than the TSC. */
	if (timing->awaits_tma)
		return faults;
	timing_pass_edge(timing, crystal);
	if (!had_crystal && !timing->has_tsc)
		return faults;
	/* A TMA has only the low bits of the count: take it that no MTC was dropped since. */
	if (!had_crystal)
		passed &= TMA_CRYSTAL_MASK;
	if (!has_ratio(timing))
		return faults | PTMOD_TIMING_NO_RATIO;
	timing->edge_tsc += crystal_to_ticks(timing, passed);
	timing->tsc = timing->edge_tsc;
	return faults;
}

/* A CYC with no rate to go by, or one that began in an earlier MTC period. */
int timing_cyc_any(struct timing *timing, uint64_t cycles)
{
	uint32_t passed = crystal_between(timing, timing->crystal_at_cyc, timing->crystal);
	uint64_t counted;

	if (!timing->cal.rate) {
		timing->lost_cyc++;
		return PTMOD_TIMING_NO_RATE;
	}
	if (!has_ratio(timing))
		return PTMOD_TIMING_NO_RATIO;
	/* The MTCs since the last CYC have already moved the time by that many of its cycles. */
	counted = (crystal_to_ticks(timing, passed) << TIMING_RATE_SHIFT) / timing->cal.rate;
	timing_add_cycles(timing, cycles - min_u64(cycles, counted));
	return 0;
}

int timing_packet(struct timing *timing, const struct ptmod_packet *packet, bool in_psb)
{
	switch (packet->type) {
	case PTMOD_PACKET_TSC:
		return timing_tsc(timing, packet->value, in_psb);
	case PTMOD_PACKET_TMA:
		return timing_tma(timing, packet->value, packet->extra);
	case PTMOD_PACKET_MTC:
		return timing_mtc(timing, packet->value);
	case PTMOD_PACKET_CYC:
		return timing_cyc(timing, packet->value);
	case PTMOD_PACKET_CBR:
		return timing_cbr(timing, packet->value, in_psb);
	case PTMOD_PACKET_PSB:
		timing_psb(timing);
		break;
	case PTMOD_PACKET_OVF:
		timing_ovf(timing);
		break;
	}
	return 0;
}
