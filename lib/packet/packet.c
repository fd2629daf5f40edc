// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * Bytes to packets, as the Intel SDM's chapter on Processor Trace lays them out.
 *
 * No byte at or past the end is read, and a packet that does not fit is PACKET_CUT_OFF, never a bad
 * one: more bytes may come. Nothing is known here of addresses, time or code.
 */
#include "packet/packet.h"

#define OPCODE_EXTENDED 0x02
#define OVF_BYTES 0xf302
#define PSB_PAIR 0x8202
#define PSB_WORD 0x8202820282028202ull
#define PSB_WORD_SHIFTED 0x0282028202820282ull
#define CYC_MAX_SIZE 9
#define TRIG_COUNT_PRESENT 0x40

struct shape {
	uint8_t type, size;
};

/* By the byte after OPCODE_EXTENDED. A size of zero marks an opcode that does not exist. */
static const struct shape extended[256] = {
	[0x03] = { PTMOD_PACKET_CBR, 4 },    [0x12] = { PTMOD_PACKET_PTW, 6 },
	[0x13] = { PTMOD_PACKET_CFE, 4 },    [0x22] = { PTMOD_PACKET_PWRE, 4 },
	[0x23] = { PTMOD_PACKET_PSBEND, 2 }, [0x32] = { PTMOD_PACKET_PTW, 10 },
	[0x33] = { PTMOD_PACKET_BEP, 2 },    [0x43] = { PTMOD_PACKET_PIP, 8 },
	[0x52] = { PTMOD_PACKET_PTW, 2 },    [0x53] = { PTMOD_PACKET_EVD, 11 },
	[0x62] = { PTMOD_PACKET_EXSTOP, 2 }, [0x63] = { PTMOD_PACKET_BBP, 3 },
	[0x72] = { PTMOD_PACKET_PTW, 2 },    [0x73] = { PTMOD_PACKET_TMA, 7 },
	[0x82] = { PTMOD_PACKET_PSB, 16 },   [0x83] = { PTMOD_PACKET_STOP, 2 },
	[0x92] = { PTMOD_PACKET_PTW, 6 },    [0xa2] = { PTMOD_PACKET_PWRX, 7 },
	[0xa3] = { PTMOD_PACKET_TNT_64, 8 }, [0xb2] = { PTMOD_PACKET_PTW, 10 },
	[0xb3] = { PTMOD_PACKET_BEP, 2 },    [0xc2] = { PTMOD_PACKET_MWAIT, 10 },
	[0xc3] = { PTMOD_PACKET_MNT, 11 },   [0xc8] = { PTMOD_PACKET_VMCS, 7 },
	[0xd2] = { PTMOD_PACKET_PTW, 2 },    [0xe2] = { PTMOD_PACKET_EXSTOP, 2 },
	[0xf2] = { PTMOD_PACKET_PTW, 2 },    [0xf3] = { PTMOD_PACKET_OVF, 2 },
};

static bool is_psb(const uint8_t *at)
{
	return load_le(at, 8) == PSB_WORD && load_le(at + 8, 8) == PSB_WORD;
}

static uint8_t flag_if(bool condition, enum ptmod_packet_flag flag)
{
	return condition ? flag : 0;
}

/* Splits the results of a TNT from the stop bit above them. */
static bool read_tnt(uint64_t bits, struct ptmod_packet *packet)
{
	if (bits < 2)
		return false;
	packet->code = 63 - __builtin_clzll(bits);
	packet->value = bits ^ (1ull << packet->code);
	return true;
}

/* The whole packet is there. Returns whether its payload is valid. */
static bool read_extended(const uint8_t *at, struct ptmod_packet *packet)
{
	switch (packet->type) {
	case PTMOD_PACKET_PSB:
		return is_psb(at);
	case PTMOD_PACKET_TNT_64:
		return read_tnt(load_le(at + 2, 6), packet);
	case PTMOD_PACKET_PIP:
		packet->value = load_le(at + 2, 6) >> 1 << 5;
		packet->flags = flag_if(at[2] & 1, PTMOD_PACKET_F_NON_ROOT);
		break;
	case PTMOD_PACKET_VMCS:
		packet->value = load_le(at + 2, 5) << 12;
		break;
	case PTMOD_PACKET_TMA:
		packet->value = load_le(at + 2, 2);
		packet->extra = load_le(at + 5, 2);
		return !at[4] && at[6] <= 1;
	case PTMOD_PACKET_CBR:
		packet->value = at[2];
		break;
	case PTMOD_PACKET_PTW:
		packet->code = at[1] >> 5 & 3;
		if (packet->code > 1)
			return false;
		packet->value = packet->code ? load_le(at + 2, 8) : load_le(at + 2, 4);
		fallthrough;
	case PTMOD_PACKET_EXSTOP:
	case PTMOD_PACKET_BEP:
		packet->flags = flag_if(at[1] & 0x80, PTMOD_PACKET_F_FUP);
		break;
	case PTMOD_PACKET_MNT:
		packet->value = load_le(at + 3, 8);
		break;
	case PTMOD_PACKET_MWAIT:
		packet->value = load_le(at + 2, 4);
		packet->extra = load_le(at + 6, 4);
		break;
	case PTMOD_PACKET_PWRE:
		/* The SDM has this flag in bit 7. Intel's encoder puts it in bit 3, a reserved one. */
		packet->flags = flag_if(at[2] & 0x88, PTMOD_PACKET_F_HARDWARE);
		packet->value = at[3] >> 4;
		packet->extra = at[3] & 0xf;
		break;
	case PTMOD_PACKET_PWRX:
		packet->value = at[2] >> 4;
		packet->extra = at[2] & 0xf;
		packet->code = at[3] & 0xf;
		break;
	case PTMOD_PACKET_CFE:
		packet->flags = flag_if(at[2] & 0x80, PTMOD_PACKET_F_FUP);
		packet->code = at[2] & 0x1f;
		packet->value = at[3];
		break;
	case PTMOD_PACKET_EVD:
		packet->code = at[2] & 0x3f;
		packet->value = load_le(at + 3, 8);
		break;
	case PTMOD_PACKET_BBP:
		packet->code = at[2] & 0x1f;
		packet->value = at[2] & 0x80 ? 4 : 8;
		break;
	}
	return true;
}

static int parse_extended(const uint8_t *at, size_t room, struct ptmod_packet *packet)
{
	struct shape shape;

	if (room < 2)
		return PACKET_CUT_OFF;
	shape = extended[at[1]];
	if (!shape.size || (shape.type == PTMOD_PACKET_MNT && room > 2 && at[2] != 0x88))
		return PACKET_BAD_OPCODE;
	if (room < shape.size)
		return PACKET_CUT_OFF;
	packet->type = shape.type;
	packet->size = shape.size;
	return read_extended(at, packet) ? shape.size : PACKET_BAD_PAYLOAD;
}

static int parse_ip(const uint8_t *at, size_t room, uint8_t type, struct ptmod_packet *packet)
{
	/* By IPBytes, the top three bits of the opcode. Two of its values are reserved. */
	static const int sizes[8] = { 0, 2, 4, 6, 6, -1, 8, -1 };
	int size = sizes[*at >> 5];

	packet->type = type;
	packet->code = *at >> 5;
	if (size < 0)
		return PACKET_BAD_PAYLOAD;
	/* One load of a fixed size and a mask are quicker than a copy of varying size. */
	if (likely(room > 8 && size))
		packet->value = load_le(at + 1, 8) & ~0ull >> (64 - 8 * size);
	else if (room > (size_t)size)
		packet->value = load_le(at + 1, size);
	else
		return PACKET_CUT_OFF;
	return packet->size = size + 1;
}

static int parse_cyc(const uint8_t *at, size_t room, struct ptmod_packet *packet)
{
	/* The first byte has 5 bits of the count, and each further one 7 and a flag for more. */
	bool more = *at & 4;
	size_t size = 1;

	packet->type = PTMOD_PACKET_CYC;
	packet->value = *at >> 3;
	for (; more; size++) {
		if (size == room)
			return PACKET_CUT_OFF;
		if (size == CYC_MAX_SIZE)
			return PACKET_BAD_PAYLOAD;
		packet->value |= (uint64_t)(at[size] >> 1) << (7 * size - 2);
		more = at[size] & 1;
	}
	return packet->size = size;
}

static int parse_mode(const uint8_t *at, size_t room, struct ptmod_packet *packet)
{
	unsigned int leaf;

	if (room < 2)
		return PACKET_CUT_OFF;
	leaf = at[1] >> 5;
	packet->type = leaf ? PTMOD_PACKET_MODE_TSX : PTMOD_PACKET_MODE_EXEC;
	packet->value = at[1] & (leaf ? 3 : 7);
	packet->size = 2;
	return leaf > 1 ? PACKET_BAD_PAYLOAD : 2;
}

static int parse_trig(const uint8_t *at, size_t room, struct ptmod_packet *packet)
{
	if (room < 3)
		return PACKET_CUT_OFF;
	packet->type = PTMOD_PACKET_TRIG;
	packet->flags = flag_if(at[1] & 0x80, PTMOD_PACKET_F_FUP) |
			flag_if(at[1] & TRIG_COUNT_PRESENT, PTMOD_PACKET_F_COUNT) |
			flag_if(at[1] & 0x20, PTMOD_PACKET_F_MULTIPLE);
	packet->value = at[2];
	if (!(at[1] & TRIG_COUNT_PRESENT))
		return packet->size = 3;
	if (room < 5)
		return PACKET_CUT_OFF;
	packet->extra = load_le(at + 3, 2);
	return packet->size = 5;
}

/* A packet that is one byte of opcode and a number. */
static inline int parse_number(const uint8_t *at, size_t room, uint8_t type, size_t number_size,
			       struct ptmod_packet *packet)
{
	if (room <= number_size)
		return PACKET_CUT_OFF;
	packet->type = type;
	packet->value = load_le(at + 1, number_size);
	return packet->size = number_size + 1;
}

int packet_parse_any(const uint8_t *at, const uint8_t *end, struct ptmod_packet *packet)
{
	size_t room = end - at;

	*packet = (struct ptmod_packet){ .type = PTMOD_PACKET_PAD };
	if (at >= end)
		return PACKET_CUT_OFF;
	if (*at == OPCODE_EXTENDED)
		return parse_extended(at, room, packet);
	if (!(*at & 1)) {
		if (read_tnt(*at >> 1, packet))
			packet->type = PTMOD_PACKET_TNT_8;
		return packet->size = 1;
	}
	if (*at & 2)
		return parse_cyc(at, room, packet);

	switch (*at & 0x1f) {
	case 0x0d:
		return parse_ip(at, room, PTMOD_PACKET_TIP, packet);
	case 0x11:
		return parse_ip(at, room, PTMOD_PACKET_TIP_PGE, packet);
	case 0x01:
		return parse_ip(at, room, PTMOD_PACKET_TIP_PGD, packet);
	case 0x1d:
		return parse_ip(at, room, PTMOD_PACKET_FUP, packet);
	}
	switch (*at) {
	case 0x19:
		return parse_number(at, room, PTMOD_PACKET_TSC, 7, packet);
	case 0x59:
		return parse_number(at, room, PTMOD_PACKET_MTC, 1, packet);
	case 0x99:
		return parse_mode(at, room, packet);
	case 0xd9:
		return parse_trig(at, room, packet);
	}
	return PACKET_BAD_OPCODE;
}

/* Any other packet ends a block of BIPs, even without a BEP. */
static bool may_stand_in_block(uint8_t type)
{
	switch (type) {
	case PTMOD_PACKET_PAD:
	case PTMOD_PACKET_FUP:
	case PTMOD_PACKET_TSC:
	case PTMOD_PACKET_TMA:
	case PTMOD_PACKET_MTC:
	case PTMOD_PACKET_CYC:
	case PTMOD_PACKET_CBR:
	case PTMOD_PACKET_MNT:
	case PTMOD_PACKET_EXSTOP:
	case PTMOD_PACKET_PWRE:
	case PTMOD_PACKET_PWRX:
	case PTMOD_PACKET_INVALID:
		return true;
	}
	return false;
}

int packet_parse_in(struct packet_context *context, const uint8_t *at, const uint8_t *end,
		    struct ptmod_packet *packet)
{
	int size;

	/* A BIP has the opcode of a TNT. Only the BBP before it tells them apart. */
	if (unlikely(context->item_size) && at < end && (*at & 7) == 4) {
		*packet = (struct ptmod_packet){ .code = *at >> 3 };
		return parse_number(at, end - at, PTMOD_PACKET_BIP, context->item_size, packet);
	}

	size = packet_parse(at, end, packet);
	/* Erratum SKZ84: the TMA is of no use, and the stray byte after it goes with it. */
	if (size == PACKET_BAD_PAYLOAD && packet->type == PTMOD_PACKET_TMA && context->skz84) {
		size = packet->size + 1;
		*packet = (struct ptmod_packet){ .type = PTMOD_PACKET_INVALID, .size = size };
		return end - at < size ? PACKET_CUT_OFF : size;
	}
	if (size < 0)
		return size;
	/* Erratum SKD007: what looks like the CYC's second byte is the start of an OVF. */
	if (unlikely(context->skd007) && packet->type == PTMOD_PACKET_CYC && size == 2 &&
	    end - at > 2 && load_le(at + 1, 2) == OVF_BYTES) {
		size = 3;
		*packet = (struct ptmod_packet){ .type = PTMOD_PACKET_OVF, .size = size };
	}
	if (packet->type == PTMOD_PACKET_BBP)
		context->item_size = packet->value;
	else if (context->item_size && !may_stand_in_block(packet->type))
		context->item_size = 0;
	return size;
}

/* Every PSB covers a whole word of any grid of 8 bytes, so only those words are looked at. */
static bool is_psb_word(const uint8_t *at)
{
	uint64_t word = load_le(at, 8);

	return word == PSB_WORD || word == PSB_WORD_SHIFTED;
}

/* The end of the run of pairs that @word lies in. */
static const uint8_t *run_end(const uint8_t *word, const uint8_t *limit)
{
	const uint8_t *at = word + (*word != OPCODE_EXTENDED);

	while (limit - at >= 2 && load_le(at, 2) == PSB_PAIR)
		at += 2;
	return at;
}

static bool psb_ends_at(const uint8_t *begin, const uint8_t *at)
{
	return at - begin >= PSB_SIZE && is_psb(at - PSB_SIZE);
}

/* Passes over each 64 bytes in which no word starts as a PSB's would. It leaves a word. */
static const uint8_t *skip_lines(const uint8_t *at, const uint8_t *end)
{
	typedef uint32_t quad __attribute__((__vector_size__(16), __aligned__(1), __may_alias__));

	for (; end - at >= 64 + 8; at += 64) {
		quad found = { 0 };

#pragma GCC unroll 4
		for (int i = 0; i < 4; i++) {
			quad some = ((const quad *)at)[i];

			found |= (quad)((some == (uint32_t)PSB_WORD) |
					(some == (uint32_t)PSB_WORD_SHIFTED));
		}
		if (found[0] | found[2])
			break;
	}
	return at;
}

/* The payload before a PSB can look like its pairs, so a PSB is the last 16 bytes of a run. */
const uint8_t *psb_find(const uint8_t *begin, const uint8_t *end)
{
	for (const uint8_t *word = begin; end - word >= 8; word += 8) {
		if ((word - begin) % 64 == 0)
			word = skip_lines(word, end);
		if (unlikely(is_psb_word(word))) {
			const uint8_t *after = run_end(word, end);

			if (psb_ends_at(begin, after))
				return after - PSB_SIZE;
		}
	}
	return NULL;
}

const uint8_t *psb_find_last(const uint8_t *begin, const uint8_t *end, const uint8_t *limit)
{
	const uint8_t *word = end;

	/* A run that goes a pair past @end is of no use, however long it is. */
	if (limit - end > 2)
		limit = end + 2;
	while (word - begin >= 8) {
		const uint8_t *after;

		word -= 8;
		if (likely(!is_psb_word(word)))
			continue;
		after = run_end(word, limit);
		if (after <= end && psb_ends_at(begin, after))
			return after - PSB_SIZE;
		/* Leave this run, so that a long one is not walked again for each of its words. */
		while (word - begin >= 2 && load_le(word - 2, 2) == load_le(word, 2))
			word -= 2;
	}
	return NULL;
}
