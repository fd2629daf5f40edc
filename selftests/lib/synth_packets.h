/* SPDX-License-Identifier: GPL-2.0 */
/* The half of the random CPU that packs, compresses, defers and times its packets. */
#ifndef SELFTESTS_SYNTH_PACKETS_H
#define SELFTESTS_SYNTH_PACKETS_H

#include <intel-pt.h>

#include "lib/synth.h"

#define SYNTH_TICKS_PER_CRYSTAL 4
#define SYNTH_MTC_FREQ 6
#define SYNTH_BUS_RATIO 20
#define SYNTH_MAX_DEFERRED 3

struct sender {
	struct synth *synth;
	struct pt_encoder *encoder;
	uint64_t seed;
	uint64_t last_ip;
	uint64_t bits;
	unsigned int nr_bits;
	uint64_t deferred[SYNTH_MAX_DEFERRED];
	unsigned int nr_deferred;
	uint64_t tsc, tsc_at_cyc;
};

void sender_open(struct sender *sender, struct synth *synth, uint64_t seed, size_t size);
void sender_close(struct sender *sender);

/* Sends the TNT bits in hand, and the TIPs that wait for them. */
void send_pending(struct sender *sender);

/* All but the first two send what is pending first. An @ip of 0 is left out. */
void send_bit(struct sender *sender, bool bit);
void send_deferrable_tip(struct sender *sender, uint64_t ip);
void send_ip(struct sender *sender, enum pt_packet_type type, uint64_t ip);
void send_packet(struct sender *sender, struct pt_packet packet);
void send_tsc(struct sender *sender);

void pass_time(struct sender *sender, unsigned int ticks);

#endif
