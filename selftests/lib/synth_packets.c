// SPDX-License-Identifier: GPL-2.0
#include <err.h>

#include "lib/synth_packets.h"

/* For what is sent after the size asked for is reached. */
#define SPARE_BYTES 4096

#define MTC_PERIOD (SYNTH_TICKS_PER_CRYSTAL << SYNTH_MTC_FREQ)

void sender_open(struct sender *sender, struct synth *synth, uint64_t seed, size_t size)
{
	struct pt_config config;

	synth->bytes = malloc(size + SPARE_BYTES);
	pt_config_init(&config);
	config.begin = synth->bytes;
	config.end = synth->bytes + size + SPARE_BYTES;
	*sender = (struct sender){ .synth = synth,
				   .encoder = pt_alloc_encoder(&config),
				   .seed = seed,
				   .tsc = 1ull << 40,
				   .tsc_at_cyc = 1ull << 40 };
	if (!sender->encoder)
		errx(1, "no encoder");
}

void sender_close(struct sender *sender)
{
	send_pending(sender);
	pt_free_encoder(sender->encoder);
}

static bool has(const struct sender *sender, enum synth_feature feature)
{
	return sender->synth->features & feature;
}

static void encode(struct sender *sender, const struct pt_packet *packet)
{
	int size = pt_enc_next(sender->encoder, packet);

	if (size < 0)
		errx(1, "packet %d: %s", packet->type, pt_errstr(pt_errcode(size)));
	sender->synth->size += size;
}

static bool takes_cyc(enum pt_packet_type type)
{
	return type != ppt_fup && type != ppt_psb && type != ppt_psbend && type != ppt_tma &&
	       type != ppt_ovf;
}

static void emit(struct sender *sender, struct pt_packet packet)
{
	/* The core runs a little slower than its ratio says, so that calibration matters. */
	uint64_t cycles = (sender->tsc - sender->tsc_at_cyc) * 7 / 8;

	if (has(sender, SYNTH_PADDING) && !synth_random(&sender->seed, 16)) {
		for (int i = synth_random(&sender->seed, 12); i >= 0; i--)
			encode(sender, &(struct pt_packet){ .type = ppt_pad });
	}
	if (has(sender, SYNTH_CYC) && takes_cyc(packet.type) && cycles > 16) {
		encode(sender, &(struct pt_packet){ .type = ppt_cyc, .payload.cyc = { cycles } });
		sender->tsc_at_cyc = sender->tsc;
	}
	encode(sender, &packet);
}

static enum pt_ip_compression choose_form(struct sender *sender, uint64_t ip)
{
	uint64_t changed = ip ^ sender->last_ip;
	uint32_t dice = synth_random(&sender->seed, 64);

	if (!ip)
		return pt_ipc_suppressed;
	if (!dice)
		return pt_ipc_full;
	if (dice == 1 && !(changed >> 48))
		return pt_ipc_update_48;
	if (dice == 2 || changed >> 32)
		return pt_ipc_sext_48;
	return changed >> 16 ? pt_ipc_update_32 : pt_ipc_update_16;
}

static void emit_ip(struct sender *sender, enum pt_packet_type type, uint64_t ip)
{
	emit(sender,
	     (struct pt_packet){ .type = type, .payload.ip = { choose_form(sender, ip), ip } });
	sender->last_ip = ip ?: sender->last_ip;
}

void send_pending(struct sender *sender)
{
	if (sender->nr_bits)
		emit(sender,
		     (struct pt_packet){ .type = sender->nr_bits > 6 ? ppt_tnt_64 : ppt_tnt_8,
					 .payload.tnt = { sender->nr_bits, sender->bits } });
	for (unsigned int i = 0; i < sender->nr_deferred; i++)
		emit_ip(sender, ppt_tip, sender->deferred[i]);
	sender->bits = 0;
	sender->nr_bits = 0;
	sender->nr_deferred = 0;
}

void send_bit(struct sender *sender, bool bit)
{
	sender->bits = sender->bits << 1 | bit;
	if (++sender->nr_bits == (has(sender, SYNTH_LONG_TNTS) ? 47 : 6))
		send_pending(sender);
}

void send_ip(struct sender *sender, enum pt_packet_type type, uint64_t ip)
{
	send_pending(sender);
	emit_ip(sender, type, ip);
}

void send_deferrable_tip(struct sender *sender, uint64_t ip)
{
	if (has(sender, SYNTH_DEFER_TIPS) && sender->nr_bits &&
	    sender->nr_deferred < SYNTH_MAX_DEFERRED) {
		sender->deferred[sender->nr_deferred++] = ip;
		sender->synth->deferred_tips++;
	} else {
		send_ip(sender, ppt_tip, ip);
	}
}

void send_packet(struct sender *sender, struct pt_packet packet)
{
	send_pending(sender);
	emit(sender, packet);
	if (packet.type == ppt_psb || packet.type == ppt_ovf)
		sender->last_ip = 0;
}

void send_tsc(struct sender *sender)
{
	struct pt_packet_tma tma = { (uint16_t)(sender->tsc / SYNTH_TICKS_PER_CRYSTAL),
				     sender->tsc % SYNTH_TICKS_PER_CRYSTAL };

	send_packet(sender, (struct pt_packet){ .type = ppt_tsc, .payload.tsc = { sender->tsc } });
	if (has(sender, SYNTH_MTC))
		emit(sender, (struct pt_packet){ .type = ppt_tma, .payload.tma = tma });
}

void pass_time(struct sender *sender, unsigned int ticks)
{
	uint64_t period = sender->tsc / MTC_PERIOD;

	sender->tsc += ticks;
	if (has(sender, SYNTH_MTC) && sender->tsc / MTC_PERIOD != period)
		emit(sender, (struct pt_packet){ .type = ppt_mtc,
						 .payload.mtc = { sender->tsc / MTC_PERIOD } });
}
