/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/*
 * Time from the timing packets, equal to libipt's to the tick. A struct timing can be copied.
 *
 * A TSC sets the time, and its TMA ties it to an edge of the crystal clock. Each MTC moves on to
 * a later edge. CYCs count from there, at a rate measured between two MTCs or two PSBs, or else
 * worked out from the core:bus ratio.
 *
 * The calls that take a packet return 0 or bits of enum ptmod_timing_fault.
 */
#ifndef PTMOD_DECODE_PACKETS_TIMING_H
#define PTMOD_DECODE_PACKETS_TIMING_H

#include <ptmod/packet.h>

#include "util/base.h"

#define TIMING_RATE_SHIFT 8
#define TIMING_MAX_MTC_FREQ 15

/* Zero stands for what is not known. */
struct timing_config {
	uint32_t cpuid_15_eax, cpuid_15_ebx; /* ebx / eax TSC ticks make a crystal tick */
	uint8_t mtc_freq;
	uint8_t nom_freq; /* the highest non-turbo core:bus ratio */
	bool skl168;
	bool keep_rate_on_ovf;
	bool no_calibration;
};

struct timing_calibration {
	uint64_t rate; /* TSC ticks a cycle, shifted left by TIMING_RATE_SHIFT */
	uint64_t cycles; /* the sum of all CYCs */
	uint64_t cycles_at_mtc, cycles_at_tsc;
	uint64_t last_tsc;
	uint32_t last_crystal;
	bool has_rate, has_mtc;
	bool after_psb; /* erratum SKL168 may have taken cycles from this MTC period */
};

struct timing {
	uint64_t tsc; /* the time now; relative, unless has_tsc */
	uint64_t edge_tsc; /* the time of the last crystal edge known */
	uint64_t since_edge; /* TSC ticks counted since */
	uint32_t crystal; /* the crystal count at that edge */
	uint32_t crystal_at_cyc; /* and at the first edge after the last CYC */
	uint32_t lost_cyc; /* CYCs of unknown length since the last MTC or TSC */
	uint8_t cbr; /* or 0 */
	bool has_tsc;
	bool awaits_tma;
	bool has_crystal; /* all bits of it that an MTC can have */
	struct timing_calibration cal;
	struct timing_config config;
	uint32_t crystal_mask;
	uint64_t period_ticks; /* from one MTC to the next; spares a division */
};

void timing_init(struct timing *timing, const struct timing_config *config);

/* Forgets all but the configuration, as after lost trace. */
void timing_reset(struct timing *timing);

/* @in_psb says that the packet lies between PSB and PSBEND. */
int timing_tsc(struct timing *timing, uint64_t tsc, bool in_psb);
int timing_cbr(struct timing *timing, uint8_t ratio, bool in_psb);
int timing_tma(struct timing *timing, uint32_t crystal, uint32_t fast_counter);
void timing_ovf(struct timing *timing);

/* Takes a packet of any type, and ignores those that have no bearing on time. */
int timing_packet(struct timing *timing, const struct ptmod_packet *packet, bool in_psb);

int timing_mtc_any(struct timing *timing, uint32_t crystal);
int timing_cyc_any(struct timing *timing, uint64_t cycles);

static inline void timing_psb(struct timing *timing)
{
	timing->cal.after_psb = timing->config.skl168;
}

static inline void timing_pass_edge(struct timing *timing, uint32_t crystal)
{
	if (timing->since_edge || timing->lost_cyc || !timing->has_crystal)
		timing->crystal_at_cyc = crystal;
	timing->crystal = crystal;
	timing->since_edge = 0;
	timing->lost_cyc = 0;
	timing->has_crystal = true;
}

static inline int timing_mtc(struct timing *timing, uint8_t payload)
{
	uint32_t crystal = (uint32_t)payload << timing->config.mtc_freq;
	uint32_t passed = (crystal - timing->crystal) & timing->crystal_mask;

	/* The usual case: no MTC was dropped, and there are no CYCs to calibrate. */
	if (likely(passed == 1u << timing->config.mtc_freq && timing->has_crystal &&
		   timing->period_ticks && timing->cal.has_mtc &&
		   timing->cal.cycles == timing->cal.cycles_at_mtc)) {
		timing->cal.after_psb = false;
		timing_pass_edge(timing, crystal);
		timing->edge_tsc += timing->period_ticks;
		timing->tsc = timing->edge_tsc;
		return 0;
	}
	return timing_mtc_any(timing, crystal);
}

static inline void timing_add_cycles(struct timing *timing, uint64_t cycles)
{
	timing->since_edge += cycles * timing->cal.rate >> TIMING_RATE_SHIFT;
	timing->tsc = timing->edge_tsc + timing->since_edge;
}

static inline int timing_cyc(struct timing *timing, uint64_t cycles)
{
	timing->cal.cycles += cycles;
	if (unlikely(!timing->cal.rate ||
		     (!timing->since_edge && timing->crystal != timing->crystal_at_cyc)))
		return timing_cyc_any(timing, cycles);
	timing_add_cycles(timing, cycles);
	return 0;
}

#endif
