/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* The packet parser, and the search for PSBs. Neither keeps state. */
#ifndef PTMOD_PACKET_PACKET_H
#define PTMOD_PACKET_PACKET_H

#include <ptmod/packet.h>

#include "util/base.h"

#define PSB_SIZE 16

enum packet_error {
	PACKET_CUT_OFF = -1, /* the bytes end before the packet does */
	PACKET_BAD_OPCODE = -2,
	PACKET_BAD_PAYLOAD = -3, /* packet->type is set */
};

int packet_parse_any(const uint8_t *at, const uint8_t *end, struct ptmod_packet *packet);

static inline bool packet_is_tnt_8(uint8_t byte)
{
	return !(byte & 1) && byte > 2;
}

/* Parses the packet at @at. Returns its size, or an enum packet_error. */
static inline int packet_parse(const uint8_t *at, const uint8_t *end, struct ptmod_packet *packet)
{
	if (likely(at < end && packet_is_tnt_8(*at))) {
		unsigned int count = 30 - __builtin_clz(*at);

		*packet = (struct ptmod_packet){ .type = PTMOD_PACKET_TNT_8,
						 .size = 1,
						 .code = count,
						 .value = (*at >> 1) ^ (1u << count) };
		return 1;
	}
	return packet_parse_any(at, end, packet);
}

/* The number that ends in a TSC packet's 56 bits and lies closest to @near. */
static inline uint64_t tsc_extend(uint64_t bits, uint64_t near)
{
	int64_t ahead = (int64_t)((bits - near) << 8) >> 8;

	return ahead < 0 && near < -(uint64_t)ahead ? bits : near + ahead;
}

/* The little that the meaning of a packet's bytes can depend on. */
struct packet_context {
	uint8_t item_size; /* of the open BBP block, in which some TNT opcodes mean BIP; or 0 */
	bool skz84; /* a TMA with reserved bits set is PTMOD_PACKET_INVALID, one byte longer */
	bool skd007; /* the first byte of a long CYC and the OVF that cut it are one OVF */
};

/* Like packet_parse(), for callers that must cope with PEBS blocks and these errata. */
int packet_parse_in(struct packet_context *context, const uint8_t *at, const uint8_t *end,
		    struct ptmod_packet *packet);

static inline bool packet_has_ip_form(const struct ptmod_packet *packet)
{
	return packet->type >= PTMOD_PACKET_TIP && packet->type <= PTMOD_PACKET_FUP;
}

/* The address that a TIP, TIP.PGE, TIP.PGD or FUP means. PTMOD_IP_NONE gives @last_ip. */
static inline uint64_t packet_expand_ip(const struct ptmod_packet *packet, uint64_t last_ip)
{
	static const uint64_t kept[8] = {
		[PTMOD_IP_NONE] = ~0ull,
		[PTMOD_IP_LOW_16] = ~0ull << 16,
		[PTMOD_IP_LOW_32] = ~0ull << 32,
		[PTMOD_IP_LOW_48] = ~0ull << 48,
	};

	if (packet->code == PTMOD_IP_SIGNED_48)
		return (int64_t)(packet->value << 16) >> 16;
	return (last_ip & kept[packet->code & 7]) | packet->value;
}

/*
 * The first and the last PSB that lie wholly in [@begin, @end), or NULL.
 *
 * The packet before a PSB can end in the PSB's pattern, but none after it can start so. In a run
 * of more than eight pairs the PSB is therefore the last eight. psb_find() takes @end for the end
 * of the trace; psb_find_last() looks on as far as @limit, that end, to see where a run stops.
 */
const uint8_t *psb_find(const uint8_t *begin, const uint8_t *end);
const uint8_t *psb_find_last(const uint8_t *begin, const uint8_t *end, const uint8_t *limit);

#endif
