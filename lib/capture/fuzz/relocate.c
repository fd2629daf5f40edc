// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * Under ASLR every exec has other addresses. One pass over the packets costs far less than a cold
 * cache for each run. The same flow gives the same bytes, wherever it ran.
 */
#include "capture/fuzz/relocate.h"
#include "packet/packet.h"

#define IP_OPCODE_MASK 0x1f
#define IP_FORM_SHIFT 5

/* No object lies in the first page. */
#define NOWHERE 1

/* Of a direct branch. */
#define REACH (1ull << 31)

struct relocation {
	const struct fuzz_code *code;
	const struct fuzz_layout *layout;
	size_t current; /* the object that held the last address */
};

static uint64_t at_home(const struct relocation *relocation, size_t index, uint64_t ip)
{
	return ip - relocation->layout->ranges[index].first +
	       relocation->code->objects.at[index].home;
}

/* A direct branch out of the filter is known by its target, which must so keep its distance. */
static uint64_t relocate_outside(const struct relocation *relocation, uint64_t ip)
{
	const struct ptmod_range *from = &relocation->layout->ranges[relocation->current];
	uint64_t moved = at_home(relocation, relocation->current, ip);

	if (ip - (from->first - REACH) > from->last - from->first + 2 * REACH)
		return NOWHERE;
	vec_for_each(object, &relocation->code->objects) {
		if (object->home && moved - object->home < object->length)
			return NOWHERE;
	}
	return moved;
}

static uint64_t relocate_ip(struct relocation *relocation, uint64_t ip)
{
	for (size_t i = 0; i < relocation->code->objects.len; i++) {
		const struct ptmod_range *range = &relocation->layout->ranges[i];

		if (ip >= range->first && ip <= range->last) {
			relocation->current = i;
			return fuzz_layout_has(relocation->layout, relocation->code, i) ?
				       at_home(relocation, i, ip) :
				       NOWHERE;
		}
	}
	return relocate_outside(relocation, ip);
}

static uint8_t *put_ip(uint8_t *to, uint8_t opcode, uint64_t ip)
{
	bool is_short = (uint64_t)((int64_t)(ip << 16) >> 16) == ip;

	*to = (opcode & IP_OPCODE_MASK) | (is_short ? PTMOD_IP_SIGNED_48 : PTMOD_IP_FULL)
						  << IP_FORM_SHIFT;
	memcpy(to + 1, &ip, sizeof(ip));
	return to + (is_short ? 7 : 9);
}

size_t relocate(const struct fuzz_code *code, const struct fuzz_layout *layout,
		const uint8_t *bytes, size_t size, uint8_t *to)
{
	struct relocation relocation = { code, layout, 0 };
	const uint8_t *end = bytes + size;
	uint64_t last_ip = 0;
	uint8_t *out = to;

	while (bytes < end) {
		struct ptmod_packet packet;

		if (packet_is_tnt_8(*bytes) || !*bytes) {
			*out++ = *bytes++;
			continue;
		}
		if (packet_parse_any(bytes, end, &packet) < 0)
			return 0;
		if (packet.type == PTMOD_PACKET_PSB || packet.type == PTMOD_PACKET_OVF)
			last_ip = 0;
		if (packet_has_ip_form(&packet) && packet.code != PTMOD_IP_NONE) {
			last_ip = packet_expand_ip(&packet, last_ip);
			out = put_ip(out, *bytes, relocate_ip(&relocation, last_ip));
		} else {
			out = mempcpy(out, bytes, packet.size);
		}
		bytes += packet.size;
	}
	return out - to;
}
