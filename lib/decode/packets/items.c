// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * Packets to items. The CPU tells of one event in several packets (FUP, PIP, MODE, TIP), with
 * timing packets anywhere between them; here they become one item.
 *
 * Only a copy of struct items ever reads ahead, so the clock and the last address see each packet
 * once, in order. Nothing is read past the next PSB+.
 */
#include "decode/packets/items.h"

#define TNT_8_MAX_BITS 6
#define TNT_64_MAX_BITS 47

/* The packets that may lie between two that belong together. It keeps look-ahead linear. */
#define MAX_LOOK_AHEAD 16

void items_init(struct items *items, const struct ptmod_cpu *cpu)
{
	*items = (struct items){ 0 };
	/* With no CPU named, filters in use are reason enough to expect this one. */
	if (!errata_for_cpu(&items->errata, cpu->family, cpu->model))
		items->errata.skl014 = true;
	items->context.skz84 = items->errata.skz84;
	items->context.skd007 = items->errata.skd007;
	timing_init(&items->timing, &(struct timing_config){ .cpuid_15_eax = cpu->cpuid_15_eax,
							     .cpuid_15_ebx = cpu->cpuid_15_ebx,
							     .mtc_freq = cpu->mtc_freq,
							     .nom_freq = cpu->nom_freq,
							     .skl168 = items->errata.skl168 });
}

/* Packets that can stand anywhere and never make an item. */
static bool is_filler(const struct ptmod_packet *packet)
{
	switch (packet->type) {
	case PTMOD_PACKET_PAD:
	case PTMOD_PACKET_TSC:
	case PTMOD_PACKET_TMA:
	case PTMOD_PACKET_MTC:
	case PTMOD_PACKET_CYC:
	case PTMOD_PACKET_EVD:
	case PTMOD_PACKET_BBP:
	case PTMOD_PACKET_BIP:
	case PTMOD_PACKET_INVALID:
		return true;
	default:
		return false;
	}
}

/* Moves past fillers, and parses the next packet without taking it. Returns its size or error. */
static int peek(struct items *items, struct ptmod_packet *packet, bool in_psb)
{
	const uint8_t *end = items->segment.end;

	for (;;) {
		int size;

		while (items->at < end && !*items->at)
			items->at++;
		size = packet_parse_in(&items->context, items->at, end, packet);
		if (size < 0 || !is_filler(packet))
			return size;
		if (!items->timeless ||
		    (packet->type != PTMOD_PACKET_MTC && packet->type != PTMOD_PACKET_CYC))
			timing_packet(&items->timing, packet, in_psb);
		if (packet->type == PTMOD_PACKET_TSC) {
			items->tsc_base = packet->value;
			items->tsc_guest = items->guest;
		}
		items->at += size;
	}
}

static int take(struct items *items, struct ptmod_packet *packet, bool in_psb)
{
	int size = peek(items, packet, in_psb);

	if (size > 0)
		items->at += size;
	return size;
}

static bool next_is(struct items *items, enum ptmod_packet_type type, struct ptmod_packet *packet)
{
	return peek(items, packet, false) > 0 && packet->type == type;
}

/* A packet that has no address leaves the last one as it is. */
static bool expand_ip(struct items *items, const struct ptmod_packet *packet, uint64_t *ip)
{
	if (packet->code == PTMOD_IP_NONE)
		return false;
	items->last_ip = packet_expand_ip(packet, items->last_ip);
	*ip = items->last_ip;
	return true;
}

/* Takes the FUP that belongs to the packet before, if it is there. */
static bool take_fup(struct items *items, struct item *item)
{
	struct ptmod_packet packet;

	if (!next_is(items, PTMOD_PACKET_FUP, &packet))
		return false;
	items->at += packet.size;
	item->has_ip = expand_ip(items, &packet, &item->ip);
	return true;
}

/* Takes in a packet that tells of the CPU's state. Returns false for any other. */
static bool read_state(struct items *items, const struct ptmod_packet *packet,
		       struct state_change *change)
{
	switch (packet->type) {
	case PTMOD_PACKET_PIP:
		change->has_cr3 = true;
		change->cr3 = packet->value;
		change->guest = packet->flags & PTMOD_PACKET_F_NON_ROOT;
		items->guest = change->guest;
		return true;
	case PTMOD_PACKET_VMCS:
		change->has_vmcs = true;
		change->vmcs = packet->value;
		return true;
	case PTMOD_PACKET_MODE_EXEC:
		if (packet->value & PTMOD_EXEC_CS_L)
			change->mode = 64;
		else
			change->mode = packet->value & PTMOD_EXEC_CS_D ? 32 : 16;
		return true;
	case PTMOD_PACKET_MODE_TSX:
		change->has_tsx = true;
		change->speculative = packet->value & PTMOD_TSX_IN;
		return true;
	default:
		return false;
	}
}

/* The type of the next packet that only running code or a TIP.PGE explains; -1 at the end. */
static int next_flow_packet(const struct items *items)
{
	struct items ahead = *items;
	struct ptmod_packet packet;

	for (int i = 0; i < MAX_LOOK_AHEAD && take(&ahead, &packet, false) > 0; i++) {
		if (packet_has_ip_form(&packet) || packet.type == PTMOD_PACKET_TNT_8 ||
		    packet.type == PTMOD_PACKET_TNT_64 || packet.type == PTMOD_PACKET_OVF ||
		    packet.type == PTMOD_PACKET_PSB)
			return packet.type;
	}
	return -1;
}

/* A trace may end within a packet. A packet that runs into the next PSB is corrupt. */
static enum item_type failure(const struct items *items, int error)
{
	bool followed = items->segment.next_end > items->segment.end;

	return error == PACKET_CUT_OFF && !followed ? ITEM_END : ITEM_BAD;
}

static enum item_type read_header(struct items *items, struct item *header)
{
	struct ptmod_packet packet;

	for (;;) {
		int size = peek(items, &packet, true);

		if (size < 0)
			return failure(items, size);
		/* An overflow can swallow the PSBEND. The OVF stays, to be the first item. */
		header->overflowed = packet.type == PTMOD_PACKET_OVF;
		if (header->overflowed)
			return ITEM_PSB;
		items->at += size;
		if (packet.type == PTMOD_PACKET_PSBEND)
			return ITEM_PSB;
		if (packet.type == PTMOD_PACKET_FUP)
			header->has_ip = expand_ip(items, &packet, &header->ip);
		else if (packet.type == PTMOD_PACKET_CBR)
			timing_packet(&items->timing, &packet, true);
		else if (packet.type != PTMOD_PACKET_MNT &&
			 !read_state(items, &packet, &header->change))
			return ITEM_BAD;
	}
}

void items_enter(struct items *items, const struct segment *segment, struct item *header)
{
	uint64_t old_base = items->tsc_base;

	*header = (struct item){ .offset = segment->offset };
	items->segment = *segment;
	items->at = segment->begin + PSB_SIZE;
	items->last_ip = 0;
	items->after_overflow = false;
	items->pending_mode = 0;
	items->context.item_size = 0;
	/* MTCs and CYCs were skipped, so a rate measured across them would be wrong. */
	if (items->timeless)
		items->timing.cal = (struct timing_calibration){ 0 };
	items->timeless = false;
	timing_psb(&items->timing);

	items->segment.end =
		segment->begin + min_u64(segment->end - segment->begin, HEADER_MAX_SIZE);
	header->type = read_header(items, header);
	/* Erratum BDM70. Nothing else explains these packets, so the CPU need not be known. */
	if (header->has_ip && next_flow_packet(items) == PTMOD_PACKET_TIP_PGE)
		header->has_ip = false;
	if (header->type == ITEM_END && items->segment.end < segment->end)
		header->type = ITEM_BAD;
	items->segment.end = segment->end;

	/* The PIP of a PSB+ can follow its TSC. */
	if (items->tsc_base != old_base)
		items->tsc_guest = items->guest;
	header->stamp = items_stamp(items);
}

void items_next_header(const struct items *items, struct item *item)
{
	const struct segment *ours = &items->segment;
	struct segment next = { .begin = ours->end,
				.end = ours->next_end,
				.next_end = ours->next_end,
				.offset = ours->offset + (ours->end - ours->begin) };
	struct items ahead = *items;

	if (next.begin < next.end) {
		items_enter(&ahead, &next, item);
		if (item->type == ITEM_PSB)
			return;
	}
	*item = (struct item){ .type = ITEM_END,
			       .offset = next.offset,
			       .stamp = items_stamp(items) };
}

static void fail(struct items *items, int error, struct item *item)
{
	if (items->at == items->segment.end) {
		items_next_header(items, item);
		return;
	}
	item->type = failure(items, error);
	item->stamp = items_stamp(items);
}

/* Erratum APL12: a FUP after an OVF, although tracing is off. */
static bool resumes_in_vain(const struct items *items)
{
	int next = next_flow_packet(items);
	struct item header;

	if (next >= 0)
		return next == PTMOD_PACKET_TIP_PGE;
	if (!items->errata.apl12)
		return false;
	items_next_header(items, &header);
	return header.type == ITEM_PSB && !header.has_ip;
}

/* Each of the read_*() calls below returns false if its packet makes no item. */
static bool read_target(struct items *items, const struct ptmod_packet *packet, struct item *item,
			enum item_type type)
{
	bool needs_target = type != ITEM_DISABLE && type != ITEM_ASYNC_DISABLE;

	item->has_to = expand_ip(items, packet, &item->to);
	item->type = needs_target && !item->has_to ? ITEM_BAD : type;
	/* A MODE.Exec takes effect at the address of the TIP that follows it. */
	if (items->pending_mode)
		item->change.mode = items->pending_mode;
	items->pending_mode = 0;
	items->after_overflow = false;
	return true;
}

/* After a FUP: changes of state, and then the TIP or TIP.PGD that says where the flow went. */
static bool read_async(struct items *items, struct item *item)
{
	struct ptmod_packet packet;

	for (;;) {
		int size = peek(items, &packet, false);

		if (size < 0) {
			item->type = failure(items, size);
			return true;
		}
		/* The other half of the event is lost, and the gap stands for all of it. */
		if (packet.type == PTMOD_PACKET_OVF)
			return false;
		items->at += size;
		if (packet.type == PTMOD_PACKET_TIP)
			return read_target(items, &packet, item, ITEM_ASYNC);
		if (packet.type == PTMOD_PACKET_TIP_PGD)
			return read_target(items, &packet, item, ITEM_ASYNC_DISABLE);
		if (packet.type == PTMOD_PACKET_CBR) {
			timing_packet(&items->timing, &packet, false);
		} else if (!read_state(items, &packet, &item->change)) {
			item->type = ITEM_BAD;
			return true;
		}
	}
}

static bool read_fup(struct items *items, const struct ptmod_packet *packet, struct item *item)
{
	/* The FUP after an OVF is no interrupt: it says where tracing goes on. */
	if (items->after_overflow) {
		read_target(items, packet, item, ITEM_RESUME);
		return !resumes_in_vain(items);
	}
	item->has_ip = expand_ip(items, packet, &item->ip);
	if (item->has_ip)
		return read_async(items, item);
	item->type = ITEM_BAD;
	return true;
}

static bool note(struct item *item, enum ptmod_event_type event, uint64_t value)
{
	item->type = ITEM_NOTE;
	item->event = event;
	item->value = value;
	return true;
}

/* Finds the address of a FUP that is still to come, past any power packets. */
static void borrow_ip(const struct items *items, struct item *item, bool needs_exstop)
{
	struct items ahead = *items;
	struct ptmod_packet packet;

	for (int i = 0; needs_exstop; i++) {
		if (i == MAX_LOOK_AHEAD || take(&ahead, &packet, false) < 0)
			return;
		if (packet.type == PTMOD_PACKET_EXSTOP && (packet.flags & PTMOD_PACKET_F_FUP))
			break;
		if (packet.type != PTMOD_PACKET_PWRE)
			return;
	}
	take_fup(&ahead, item);
}

static bool read_exec_mode(struct items *items, const struct ptmod_packet *packet,
			   struct item *item)
{
	read_state(items, packet, &item->change);
	/* With Event Trace, a change of the interrupt flag has a FUP. */
	if (!items->after_overflow && take_fup(items, item))
		return note(item, PTMOD_EVENT_MODE, item->change.mode);
	items->pending_mode = item->change.mode;
	return false;
}

static bool read_tsx(struct items *items, const struct ptmod_packet *packet, struct item *item)
{
	bool aborted = packet->value & PTMOD_TSX_ABORT;

	read_state(items, packet, &item->change);
	/* The FUP of an abort also starts a branch. After an OVF it may be the only one: SKD010. */
	if (aborted || items->after_overflow)
		borrow_ip(items, item, false);
	else
		take_fup(items, item);
	if (aborted && item->has_ip)
		items->after_overflow = false;
	if (aborted)
		return note(item, PTMOD_EVENT_TSX_ABORT, 0);
	return note(item, item->change.speculative ? PTMOD_EVENT_TSX_BEGIN : PTMOD_EVENT_TSX_COMMIT,
		    0);
}

static bool read_side_packet(struct items *items, const struct ptmod_packet *packet,
			     struct item *item)
{
	uint64_t value = packet->value, extra = packet->extra, code = packet->code;

	if (packet->flags & PTMOD_PACKET_F_FUP)
		take_fup(items, item);
	switch (packet->type) {
	case PTMOD_PACKET_PTW:
		item->type = ITEM_PTWRITE;
		item->value = value;
		item->width = code ? 8 : 4;
		return true;
	case PTMOD_PACKET_CBR:
		timing_packet(&items->timing, packet, false);
		return note(item, PTMOD_EVENT_CBR, value);
	case PTMOD_PACKET_STOP:
		return note(item, PTMOD_EVENT_STOP, 0);
	case PTMOD_PACKET_MNT:
		return note(item, PTMOD_EVENT_MNT, value);
	case PTMOD_PACKET_EXSTOP:
		return note(item, PTMOD_EVENT_EXSTOP, 0);
	case PTMOD_PACKET_MWAIT:
		borrow_ip(items, item, true);
		return note(item, PTMOD_EVENT_MWAIT, value | extra << 32);
	case PTMOD_PACKET_PWRE:
		borrow_ip(items, item, true);
		code = !!(packet->flags & PTMOD_PACKET_F_HARDWARE);
		return note(item, PTMOD_EVENT_PWRE, value | extra << 8 | code << 16);
	case PTMOD_PACKET_PWRX:
		return note(item, PTMOD_EVENT_PWRX, value | extra << 8 | code << 16);
	case PTMOD_PACKET_CFE:
		return note(item, PTMOD_EVENT_CFE, code | value << 8);
	case PTMOD_PACKET_TRIG:
		return note(item, PTMOD_EVENT_TRIG, value);
	case PTMOD_PACKET_BEP:
		return false;
	default:
		item->type = ITEM_BAD;
		return true;
	}
}

static bool read_item(struct items *items, const struct ptmod_packet *packet, struct item *item)
{
	switch (packet->type) {
	case PTMOD_PACKET_TNT_8:
	case PTMOD_PACKET_TNT_64:
		item->type = ITEM_TNT;
		item->value = packet->value | 1ull << packet->code;
		item->full = packet->code == (packet->type == PTMOD_PACKET_TNT_8 ? TNT_8_MAX_BITS :
										   TNT_64_MAX_BITS);
		items->after_overflow = false;
		return packet->code;
	case PTMOD_PACKET_TIP:
		return read_target(items, packet, item, ITEM_TIP);
	case PTMOD_PACKET_TIP_PGE:
		return read_target(items, packet, item, ITEM_ENABLE);
	case PTMOD_PACKET_TIP_PGD:
		return read_target(items, packet, item, ITEM_DISABLE);
	case PTMOD_PACKET_FUP:
		return read_fup(items, packet, item);
	case PTMOD_PACKET_MODE_EXEC:
		return read_exec_mode(items, packet, item);
	case PTMOD_PACKET_MODE_TSX:
		return read_tsx(items, packet, item);
	case PTMOD_PACKET_PIP:
	case PTMOD_PACKET_VMCS:
		item->type = packet->type == PTMOD_PACKET_PIP ? ITEM_PAGING : ITEM_VMCS;
		return read_state(items, packet, &item->change);
	case PTMOD_PACKET_OVF:
		item->type = ITEM_OVERFLOW;
		/* The CPU compresses no address against one from before the overflow. */
		items->last_ip = 0;
		items->pending_mode = 0;
		items->after_overflow = true;
		timing_ovf(&items->timing);
		return true;
	default:
		return read_side_packet(items, packet, item);
	}
}

void items_next(struct items *items, struct item *item)
{
	struct ptmod_packet packet;

	do {
		int size = peek(items, &packet, false);

		*item = (struct item){ .offset = items_offset(items) };
		if (size < 0) {
			fail(items, size, item);
			return;
		}
		items->at += size;
	} while (!read_item(items, &packet, item));
	item->stamp = items_stamp(items);
}

void items_skip(struct items *items)
{
	struct ptmod_packet packet;

	while (take(items, &packet, false) > 0)
		timing_packet(&items->timing, &packet, false);
	items->at = items->segment.end;
}
