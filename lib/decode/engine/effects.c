// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/* What each item does to the walker, and how the walker gets back on its feet after a gap. */
#include "decode/engine/slow_path.h"

static void report(struct walker *walker, struct ptmod_event event)
{
	event.offset = walker->item.offset;
	sink_event(&walker->track.sink, &event);
}

static void report_gap(struct walker *walker, enum ptmod_gap_cause cause, uint32_t mapping,
		       uint64_t from, uint64_t to)
{
	sink_gap(&walker->track.sink,
		 &(struct ptmod_event){ .type = PTMOD_EVENT_GAP,
					.offset = from,
					.ip = walker->state == WALKER_DISABLED ? 0 : walker->ip,
					.gap = { cause, mapping, to - from } });
}

static uint64_t next_offset(const struct walker *walker)
{
	return walker->has_item ? walker->item.offset : items_offset(&walker->items);
}

static void run_at(struct walker *walker, uint64_t ip)
{
	walker->state = WALKER_RUNNING;
	walker->ip = ip;
	walker->node = 0;
	walker->guard.steps = 0;
}

static void forget_calls(struct walker *walker)
{
	walker->stack.top = 0;
	walker->stack.floor = 0;
}

void walker_start(struct walker *walker, const struct ptmod_cpu *cpu)
{
	items_init(&walker->items, cpu);
	walker->cpu = cpu;
	walker->state = WALKER_DONE;
	walker->disabled_at = 0;
	walker->distrust_next_header = false;
}

void walker_abandon(struct walker *walker, enum ptmod_gap_cause cause, uint32_t mapping)
{
	uint64_t from = next_offset(walker);

	items_skip(&walker->items);
	report_gap(walker, cause, mapping, from, items_offset(&walker->items));
	walker->state = WALKER_DONE;
}

static void take_bus_ratio(struct walker *walker, uint8_t ratio)
{
	if (walker->track.cbr && ratio && ratio != walker->track.cbr)
		report(walker, (struct ptmod_event){ .type = PTMOD_EVENT_CBR, .value = ratio });
	if (ratio)
		walker->track.cbr = ratio;
}

void walker_enter(struct walker *walker, const struct segment *segment)
{
	const struct item *header = &walker->item;
	bool distrusted = walker->distrust_next_header;

	items_enter(&walker->items, segment, &walker->item);
	forget_calls(walker);
	walker->state = WALKER_DISABLED;
	walker->bits = NO_BITS;
	walker->tried_offset = UINT64_MAX;
	walker->tips_deferred = false;
	walker->calls_lost = false;
	walker->distrust_next_header = false;
	walker->has_item = true;

	if (header->type == ITEM_END) {
		walker->state = WALKER_DONE;
	} else if (header->type == ITEM_BAD || distrusted) {
		walker_abandon(walker, distrusted ? PTMOD_GAP_MISMATCH : PTMOD_GAP_BAD_PACKET, 0);
	} else {
		track_header(&walker->track, header);
		take_bus_ratio(walker, walker->items.timing.cbr);
		if (header->has_ip)
			run_at(walker, header->ip);
	}
	walker->has_item = false;
}

const struct item *walker_peek(struct walker *walker)
{
	struct item *item = &walker->item;

	if (walker->has_item)
		return item;
	items_next(&walker->items, item);
	walker->has_item = true;
	/* libipt makes an event of a change of mode, but has none to make at the end. */
	if (item->type == ITEM_TIP ? item->change.mode :
				     item->type != ITEM_TNT && item->type < ITEM_END)
		track_stamp(&walker->track, item->stamp);
	return item;
}

void walker_take_tnt(struct walker *walker, bool needed)
{
	walker->bits = walker->item.value;
	walker->has_item = false;
	if (needed)
		track_stamp(&walker->track, walker->item.stamp);
}

static void become_lost(struct walker *walker, enum walker_state state, uint64_t offset)
{
	bool dropped = walker->bits != NO_BITS;

	walker->recovery = (struct recovery){ .offset = offset,
					      .dropped_bits = dropped,
					      .dropped_full_tnt = dropped };
	walker->state = state;
	walker->bits = NO_BITS;
	walker->calls_lost = true;
	forget_calls(walker);
}

void walker_lose_code(struct walker *walker, uint32_t mapping)
{
	uint64_t offset = next_offset(walker);

	report_gap(walker, PTMOD_GAP_NO_CODE, mapping, offset, offset);
	become_lost(walker, WALKER_NO_CODE, offset);
}

static void fire_overflow(struct walker *walker)
{
	/* The CPU ran on from the last known branch before it dropped the first packet. */
	walker->ip = 0;
	report_gap(walker, PTMOD_GAP_OVERFLOW, 0, walker->item.offset, walker->item.offset);
	become_lost(walker, WALKER_OVERFLOWED, items_offset(&walker->items));
	walker->disabled_at = 0;
}

static void fire_enable(struct walker *walker, const struct item *item)
{
	if (walker->state == WALKER_RUNNING) {
		report_gap(walker, PTMOD_GAP_MISMATCH, 0, item->offset, item->offset);
		forget_calls(walker);
	}
	report(walker, (struct ptmod_event){ .type = PTMOD_EVENT_ENABLED,
					     .resumed = item->to == walker->disabled_at,
					     .ip = item->to });
	track_change(&walker->track, item, item->to);
	run_at(walker, item->to);
}

static void fire_disable(struct walker *walker, const struct item *item)
{
	if (item->type == ITEM_ASYNC_DISABLE) {
		report(walker, (struct ptmod_event){ .type = PTMOD_EVENT_ASYNC_DISABLED,
						     .ip = item->ip,
						     .to = item->to });
		walker->disabled_at = item->ip;
	} else {
		/* Errata APL11 and SKD010 leave a TIP.PGD with nothing before it. */
		if (walker->state != WALKER_OVERFLOWED)
			report(walker, (struct ptmod_event){ .type = PTMOD_EVENT_DISABLED,
							     .ip = item->to });
		walker->disabled_at = walker->state == WALKER_RUNNING ? walker->ip : 0;
	}
	track_change(&walker->track, item, item->to);
	walker->state = WALKER_DISABLED;
}

static void fire_note(struct walker *walker, const struct item *item)
{
	track_change(&walker->track, item, item->ip);
	if (item->event == PTMOD_EVENT_CBR)
		take_bus_ratio(walker, item->value);
	else if (item->event != PTMOD_EVENT_MODE)
		report(walker, (struct ptmod_event){
				       .type = item->event, .ip = item->ip, .value = item->value });
}

static void fire_psb(struct walker *walker, const struct item *item)
{
	if (walker->state == WALKER_RUNNING && !item->has_ip)
		report_gap(walker, PTMOD_GAP_MISMATCH, 0, item->offset, item->offset);
	else if (walker->state == WALKER_RUNNING && item->change.mode)
		walker->distrust_next_header = item->change.mode != walker->track.mode;
	walker->state = WALKER_DONE;
}

void walker_fire(struct walker *walker)
{
	const struct item *item = &walker->item;

	if (item->type == ITEM_BAD) {
		walker_abandon(walker, PTMOD_GAP_BAD_PACKET, 0);
		return;
	}
	walker->has_item = false;
	walker->guard.steps = 0;

	switch (item->type) {
	case ITEM_ASYNC:
		report(walker, (struct ptmod_event){ .type = PTMOD_EVENT_INTERRUPT,
						     .ip = item->ip,
						     .to = item->to });
		fallthrough;
	case ITEM_TIP:
	case ITEM_RESUME:
		track_stamp(&walker->track, item->stamp);
		track_change(&walker->track, item, item->to);
		run_at(walker, item->to);
		break;
	case ITEM_ENABLE:
		fire_enable(walker, item);
		break;
	case ITEM_DISABLE:
	case ITEM_ASYNC_DISABLE:
		fire_disable(walker, item);
		break;
	case ITEM_PAGING:
	case ITEM_VMCS:
		track_change(&walker->track, item, 0);
		break;
	case ITEM_PTWRITE:
		report(walker, (struct ptmod_event){ .type = PTMOD_EVENT_PTWRITE,
						     .width = item->width,
						     .ip = item->ip,
						     .value = item->value });
		break;
	case ITEM_NOTE:
		fire_note(walker, item);
		break;
	case ITEM_OVERFLOW:
		fire_overflow(walker);
		break;
	case ITEM_PSB:
		fire_psb(walker, item);
		break;
	default:
		walker->state = WALKER_DONE;
		break;
	}
}

/* Passes over a TNT or TIP that cannot be followed. */
static void drop_item(struct walker *walker)
{
	enum ptmod_gap_cause cause =
		walker->state == WALKER_NO_CODE ? PTMOD_GAP_NO_CODE : PTMOD_GAP_OVERFLOW;
	uint64_t end = items_offset(&walker->items);

	track_stamp(&walker->track, walker->item.stamp);
	report_gap(walker, cause, 0, walker->recovery.offset, end);
	walker->recovery.offset = end;
	walker->has_item = false;
}

/*
 * A TIP is a safe place unless it was deferred: bits that follow it then lie in a TNT that was
 * dropped. A CPU that defers fills its TNTs. So after a TNT that had room left, the last TIP before
 * the next one was sent in its turn.
 */
static void recover_at_branch(struct walker *walker, const struct item *item)
{
	struct recovery *recovery = &walker->recovery;

	if (item->type == ITEM_TNT && recovery->has_target) {
		run_at(walker, recovery->target);
	} else if (item->type == ITEM_TNT) {
		recovery->dropped_bits = true;
		recovery->dropped_full_tnt = item->full;
		drop_item(walker);
	} else if (!recovery->dropped_bits) {
		walker_fire(walker);
	} else {
		recovery->target = item->to;
		recovery->has_target = !recovery->dropped_full_tnt && !walker->tips_deferred;
		drop_item(walker);
		track_change(&walker->track, item, item->to);
	}
}

static void recover(struct walker *walker, const struct item *item)
{
	bool has_place = item->has_ip && (item->type == ITEM_NOTE || item->type == ITEM_PTWRITE);

	if (item->type == ITEM_TNT || item->type == ITEM_TIP) {
		recover_at_branch(walker, item);
	} else if (has_place && walker->state == WALKER_NO_CODE && item->ip != walker->ip &&
		   item->offset != walker->tried_offset) {
		/* Only once: the code there may not explain the item, and be lost again. */
		walker->tried_offset = item->offset;
		run_at(walker, item->ip);
	} else {
		/* A packet that has its place among the instructions lets no TIP stay behind. */
		walker->recovery.dropped_bits &= item->type == ITEM_NOTE && !item->has_ip;
		walker->recovery.has_target = false;
		walker->recovery.offset = items_offset(&walker->items);
		walker_fire(walker);
	}
}

void walker_idle(struct walker *walker)
{
	const struct item *item = walker_peek(walker);

	if (walker->state != WALKER_DISABLED)
		recover(walker, item);
	else if (item->type <= ITEM_ASYNC_DISABLE && item->type != ITEM_ENABLE)
		walker_abandon(walker, PTMOD_GAP_BAD_PACKET, 0);
	else
		walker_fire(walker);
}
