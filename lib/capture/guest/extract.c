// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * Skipping the host's part as a gap would not do: a decoder forgets its return stack in a gap,
 * and could then not follow the guest's compressed returns. It keeps the stack while tracing is
 * off. So each VM exit becomes a TIP.PGD, and each entry a TIP.PGE.
 */
#include "capture/guest/extract.h"
#include "packet/packet.h"

#define OPCODE_TIP 0x0d
#define OPCODE_TIP_PGE 0x11
#define OPCODE_TIP_PGD 0x01
#define OPCODE_FUP 0x1d
#define IP_FORM_SHIFT 5
#define MODE_SIZE 2
#define MOST_PER_PACKET 64

struct extractor {
	struct trace_buffer *out;
	uint64_t last_ip;
	bool in_header, header_has_ip;
	bool guest; /* as the last PIP says */
	bool on; /* in what is written */
	bool saw_guest;
	uint8_t mode[MODE_SIZE];
};

static void put(struct extractor *extractor, const void *bytes, size_t size)
{
	memcpy(extractor->out->bytes.at + extractor->out->bytes.len, bytes, size);
	extractor->out->bytes.len += size;
}

/* Whole, since the packets that compression would refer to may have been left out. */
static void put_ip(struct extractor *extractor, uint8_t opcode, bool has_ip)
{
	opcode |= has_ip ? PTMOD_IP_FULL << IP_FORM_SHIFT : 0;
	put(extractor, &opcode, 1);
	if (has_ip)
		put(extractor, &extractor->last_ip, sizeof(extractor->last_ip));
}

static void take_target(struct extractor *extractor, bool has_ip)
{
	bool on = extractor->guest && has_ip;

	if (on && !extractor->on && *extractor->mode)
		put(extractor, extractor->mode, MODE_SIZE);
	if (on)
		put_ip(extractor, extractor->on ? OPCODE_TIP : OPCODE_TIP_PGE, true);
	else if (extractor->on)
		put_ip(extractor, OPCODE_TIP_PGD, false);
	extractor->on = on;
}

/* Whether the packet is to be copied as it is. */
static bool take_packet(struct extractor *extractor, const struct ptmod_packet *packet,
			const uint8_t *bytes)
{
	bool has_ip = packet_has_ip_form(packet) && packet->code != PTMOD_IP_NONE;

	if (has_ip)
		extractor->last_ip = packet_expand_ip(packet, extractor->last_ip);
	switch (packet->type) {
	case PTMOD_PACKET_PSB:
		extractor->last_ip = 0;
		extractor->in_header = true;
		extractor->header_has_ip = false;
		return true;
	case PTMOD_PACKET_PSBEND:
		extractor->in_header = false;
		extractor->on = extractor->guest && extractor->header_has_ip;
		if (extractor->on)
			put_ip(extractor, OPCODE_FUP, true);
		return true;
	case PTMOD_PACKET_PIP:
		extractor->guest = packet->flags & PTMOD_PACKET_F_NON_ROOT;
		extractor->saw_guest |= extractor->guest;
		return extractor->guest || extractor->in_header;
	case PTMOD_PACKET_MODE_EXEC:
		memcpy(extractor->mode, bytes, MODE_SIZE);
		return extractor->in_header || (extractor->on && extractor->guest);
	case PTMOD_PACKET_FUP:
		extractor->header_has_ip = has_ip;
		if (extractor->on && !extractor->in_header)
			put_ip(extractor, OPCODE_FUP, has_ip);
		return false;
	case PTMOD_PACKET_TIP:
	case PTMOD_PACKET_TIP_PGE:
		take_target(extractor, has_ip);
		return false;
	case PTMOD_PACKET_TIP_PGD:
		if (extractor->on)
			put_ip(extractor, OPCODE_TIP_PGD, has_ip);
		extractor->on = false;
		return false;
	case PTMOD_PACKET_OVF:
		extractor->in_header = false;
		extractor->on = extractor->guest;
		return true;
	case PTMOD_PACKET_TSC:
		return extractor->in_header;
	case PTMOD_PACKET_PAD:
	case PTMOD_PACKET_TMA:
	case PTMOD_PACKET_MTC:
	case PTMOD_PACKET_CYC:
		return false;
	default:
		return extractor->on || extractor->in_header;
	}
}

int guest_extract(const uint8_t *bytes, size_t size, struct trace_buffer *out)
{
	const uint8_t *end = bytes + size, *at = psb_find(bytes, end);
	struct extractor extractor = { .out = out };

	out->bytes.len = 0;
	while (at && at < end) {
		struct ptmod_packet packet;
		int length = packet_parse(at, end, &packet);

		if (length < 0) {
			at = psb_find(at + 1, end);
			continue;
		}
		if (vec_reserve(&out->bytes, MOST_PER_PACKET))
			return -ENOMEM;
		if (take_packet(&extractor, &packet, at))
			put(&extractor, at, length);
		at += length;
	}
	return extractor.saw_guest;
}
