/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/*
 * Packets put together into what they mean, without a look at the code: branch outcomes, and
 * events with the address that they wait for. Timing packets only move the clock.
 *
 * The unit is the segment, from one PSB to the next. Neither addresses nor returns are compressed
 * across a PSB, so each segment can be decoded by itself.
 */
#ifndef PTMOD_DECODE_PACKETS_ITEMS_H
#define PTMOD_DECODE_PACKETS_ITEMS_H

#include <ptmod/flow.h>
#include <ptmod/trace.h>

#include "decode/packets/errata.h"
#include "packet/packet.h"
#include "decode/packets/timing.h"

/* A PSB+ is looked at no further than this, so that every reader of it sees the same. */
#define HEADER_MAX_SIZE 4096

struct segment {
	const uint8_t *begin, *end; /* from its PSB to the next, or to where the trace breaks off */
	const uint8_t *next_end; /* past the next PSB+; @end if there is none */
	uint64_t offset; /* of @begin in the stream */
};

/* A time as the trace tells it. */
struct stamp {
	uint64_t now;
	uint64_t base; /* the payload of the TSC packet that @now counts from, or 0 */
	bool guest; /* that packet was on a guest's clock */
};

/* What an item says of the CPU's state. */
struct state_change {
	uint64_t cr3, vmcs;
	uint8_t mode; /* or 0 */
	bool has_cr3, has_vmcs, has_tsx;
	bool guest, speculative;
};

enum item_type {
	ITEM_TNT, /* @value: the bits under a stop bit */
	ITEM_TIP, /* @to */
	ITEM_ENABLE, /* @to */
	ITEM_DISABLE, /* perhaps @to */
	ITEM_ASYNC, /* @ip, @to */
	ITEM_ASYNC_DISABLE, /* @ip, perhaps @to */
	ITEM_PAGING,
	ITEM_VMCS,
	ITEM_PTWRITE, /* @value, @width, perhaps @ip */
	ITEM_NOTE, /* @event, with no effect on the flow; perhaps @ip */
	ITEM_OVERFLOW,
	ITEM_RESUME, /* after an overflow, at @to */
	ITEM_PSB, /* the next segment; @ip if tracing is on there */
	ITEM_END,
	ITEM_BAD,
};

struct item {
	uint8_t type; /* enum item_type */
	uint8_t event; /* enum ptmod_event_type */
	uint8_t width;
	bool has_ip, has_to;
	bool overflowed; /* a PSB+ that an OVF cut short, perhaps before its FUP */
	bool full; /* a TNT with no room for more bits */
	uint64_t ip, to, value;
	uint64_t offset; /* of its first packet */
	struct state_change change;
	struct stamp stamp;
};

struct items {
	struct segment segment;
	const uint8_t *at;
	uint64_t last_ip;
	struct timing timing;
	uint64_t tsc_base;
	bool tsc_guest, guest;
	bool after_overflow;
	bool timeless; /* for the rest of the segment, MTCs and CYCs are passed over unread */
	uint8_t pending_mode;
	struct packet_context context;
	struct errata errata;
};

void items_init(struct items *items, const struct ptmod_cpu *cpu);

/* Reads a segment's PSB+ into an ITEM_PSB, or gives ITEM_END or ITEM_BAD. */
void items_enter(struct items *items, const struct segment *segment, struct item *header);

/* The last item of a segment is ITEM_PSB, ITEM_END or ITEM_BAD. */
void items_next(struct items *items, struct item *item);

/* The next segment's PSB+, which says where this one ends; or ITEM_END. */
void items_next_header(const struct items *items, struct item *item);

/* Lets only the clock see the rest of the segment. */
void items_skip(struct items *items);

static inline uint64_t items_offset(const struct items *items)
{
	return items->segment.offset + (items->at - items->segment.begin);
}

static inline struct stamp items_stamp(const struct items *items)
{
	return (struct stamp){ items->timing.tsc, items->tsc_base, items->tsc_guest };
}

#endif
