// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * What each item does to the flow, and how the flow is found again after a gap.
 *
 * No place is ever guessed. After a gap the flow goes on only at an address from the trace that no
 * dropped bit can belong behind, and with an empty return stack.
 */
#include "decode/engine/effects.h"
#include "decode/engine/marked_switch.h"
#include "decode/engine/timed_switch.h"

static void report(struct slow_path *slow, struct ptmod_event event)
{
	event.offset = slow->item.offset;
	emit_event(&slow->exec.emitter, &event);
}

static void report_gap(struct slow_path *slow, enum ptmod_gap_cause cause, uint32_t mapping,
		       uint64_t from, uint64_t to)
{
	emit_gap(&slow->exec.emitter,
		 &(struct ptmod_event){ .type = PTMOD_EVENT_GAP,
					.offset = from,
					.ip = slow->state == FLOW_DISABLED ? 0 : slow->ip,
					.gap = { cause, mapping, to - from } });
	if (cause != PTMOD_GAP_NO_CODE || is_kernel_address(slow->ip))
		exec_context_miss_guest_kernel(&slow->exec);
}

static uint64_t next_offset(const struct slow_path *slow)
{
	return slow->has_item ? slow->item.offset : items_offset(&slow->items);
}

static void run_at(struct slow_path *slow, uint64_t ip)
{
	slow->state = FLOW_RUNNING;
	slow->exec.in_gap = false;
	slow->ip = ip;
	slow->node = 0;
	slow->guard.steps = 0;
}

static void forget_calls(struct slow_path *slow)
{
	slow->stack.top = 0;
	slow->stack.floor = 0;
}

void slow_path_start(struct slow_path *slow, const struct ptmod_cpu *cpu)
{
	items_init(&slow->items, cpu);
	slow->cpu = cpu;
	slow->state = FLOW_DONE;
	slow->disabled_at = 0;
	slow->distrust_next_header = false;
}

void slow_path_abandon(struct slow_path *slow, enum ptmod_gap_cause cause, uint32_t mapping)
{
	uint64_t from = next_offset(slow);

	items_skip(&slow->items);
	report_gap(slow, cause, mapping, from, items_offset(&slow->items));
	timed_switch_lose_segment(slow, cause);
	marked_switch_lose_segment(slow, cause);
	slow->state = FLOW_DONE;
}

static void take_bus_ratio(struct slow_path *slow, uint8_t ratio)
{
	/* Every PSB+ repeats the ratio. Only a change is an event. */
	if (slow->exec.cbr && ratio && ratio != slow->exec.cbr)
		report(slow, (struct ptmod_event){ .type = PTMOD_EVENT_CBR, .value = ratio });
	if (ratio)
		slow->exec.cbr = ratio;
}

void slow_path_enter(struct slow_path *slow, const struct segment *segment)
{
	const struct item *header = &slow->item;
	bool distrusted = slow->distrust_next_header;

	/* The CPU compresses no return to a call from before the PSB. */
	items_enter(&slow->items, segment, &slow->item);
	forget_calls(slow);
	slow->state = FLOW_DISABLED;
	slow->bits = NO_BITS;
	slow->tried_offset = UINT64_MAX;
	slow->tips_deferred = false;
	slow->calls_lost = false;
	slow->distrust_next_header = false;
	slow->has_item = true;

	if (header->type == ITEM_END) {
		slow->state = FLOW_DONE;
	} else if (header->type == ITEM_BAD || distrusted) {
		slow_path_abandon(slow, distrusted ? PTMOD_GAP_MISMATCH : PTMOD_GAP_BAD_PACKET, 0);
	} else {
		exec_context_header(&slow->exec, header);
		marked_switch_enter(slow);
		exec_context_settle(&slow->exec);
		exec_context_find_horizon(&slow->exec, &slow->items);
		take_bus_ratio(slow, slow->items.timing.cbr);
		if (header->has_ip)
			run_at(slow, header->ip);
	}
	slow->has_item = false;
}

const struct item *slow_path_peek(struct slow_path *slow)
{
	struct item *item = &slow->item;

	if (slow->has_item)
		return item;
	items_next(&slow->items, item);
	slow->has_item = true;
	/* libipt makes an event of a change of mode, but has none to make at the end. */
	if (item->type == ITEM_TIP ? item->change.mode :
				     item->type != ITEM_TNT && item->type < ITEM_END)
		exec_context_stamp(&slow->exec, item->stamp);
	return item;
}

void slow_path_take_tnt(struct slow_path *slow, bool needed)
{
	slow->bits = slow->item.value;
	slow->has_item = false;
	if (needed)
		exec_context_stamp(&slow->exec, slow->item.stamp);
}

/* Nothing tells whether a TNT in hand was full, so it counts as full: the careful choice. */
static void become_lost(struct slow_path *slow, enum flow_state state, uint64_t offset)
{
	bool dropped = slow->bits != NO_BITS;

	slow->recovery = (struct recovery){ .offset = offset,
					    .dropped_bits = dropped,
					    .dropped_full_tnt = dropped };
	slow->state = state;
	slow->bits = NO_BITS;
	slow->calls_lost = true;
	forget_calls(slow);
}

void slow_path_lose_code(struct slow_path *slow, uint32_t mapping)
{
	uint64_t offset = next_offset(slow);

	report_gap(slow, PTMOD_GAP_NO_CODE, mapping, offset, offset);
	become_lost(slow, FLOW_NO_CODE, offset);
}

static void apply_overflow(struct slow_path *slow)
{
	/* The CPU ran on from the last known branch before it dropped the first packet. */
	slow->ip = 0;
	/* A lost PIP or mark is not sent again, so only the next PSB+ says who runs. */
	if (exec_context_may_run_guest(&slow->exec) || slow->exec.marks.next_ip) {
		slow_path_abandon(slow, PTMOD_GAP_OVERFLOW, 0);
		slow->disabled_at = 0;
		return;
	}
	report_gap(slow, PTMOD_GAP_OVERFLOW, 0, slow->item.offset, slow->item.offset);
	exec_context_lose(&slow->exec, PTMOD_GAP_OVERFLOW);
	become_lost(slow, FLOW_OVERFLOWED, items_offset(&slow->items));
	slow->disabled_at = 0;
}

static void apply_enable(struct slow_path *slow, const struct item *item)
{
	/* Tracing cannot start while it is on: the end of the flow so far is unexplained. */
	if (slow->state == FLOW_RUNNING) {
		report_gap(slow, PTMOD_GAP_MISMATCH, 0, item->offset, item->offset);
		forget_calls(slow);
	}
	report(slow, (struct ptmod_event){ .type = PTMOD_EVENT_ENABLED,
					   .resumed = item->to == slow->disabled_at,
					   .ip = item->to });
	exec_context_change(&slow->exec, item, item->to);
	run_at(slow, item->to);
}

static void apply_disable(struct slow_path *slow, const struct item *item)
{
	if (item->type == ITEM_ASYNC_DISABLE) {
		report(slow, (struct ptmod_event){ .type = PTMOD_EVENT_ASYNC_DISABLED,
						   .ip = item->ip,
						   .to = item->to });
		slow->disabled_at = item->ip;
	} else {
		/* Errata APL11 and SKD010 leave a TIP.PGD with nothing before it. */
		if (slow->state != FLOW_OVERFLOWED)
			report(slow, (struct ptmod_event){ .type = PTMOD_EVENT_DISABLED,
							   .ip = item->to });
		slow->disabled_at = slow->state == FLOW_RUNNING ? slow->ip : 0;
	}
	exec_context_change(&slow->exec, item, item->to);
	slow->state = FLOW_DISABLED;
}

static void apply_note(struct slow_path *slow, const struct item *item)
{
	exec_context_change(&slow->exec, item, item->ip);
	if (item->event == PTMOD_EVENT_CBR)
		take_bus_ratio(slow, item->value);
	else if (item->event != PTMOD_EVENT_MODE)
		report(slow, (struct ptmod_event){
				     .type = item->event, .ip = item->ip, .value = item->value });
}

/* The next PSB+ says what the CPU's state was, which checks the flow that led there. */
static void apply_psb(struct slow_path *slow, const struct item *item)
{
	if (slow->state == FLOW_RUNNING && !item->has_ip && !item->overflowed)
		report_gap(slow, PTMOD_GAP_MISMATCH, 0, item->offset, item->offset);
	else if (slow->state == FLOW_RUNNING && item->change.mode)
		slow->distrust_next_header = item->change.mode != slow->exec.mode;
	slow->state = FLOW_DONE;
}

void slow_path_apply(struct slow_path *slow)
{
	const struct item *item = &slow->item;

	if (item->type == ITEM_BAD) {
		slow_path_abandon(slow, PTMOD_GAP_BAD_PACKET, 0);
		return;
	}
	slow->has_item = false;
	slow->guard.steps = 0;

	switch (item->type) {
	case ITEM_ASYNC:
		report(slow, (struct ptmod_event){ .type = PTMOD_EVENT_INTERRUPT,
						   .ip = item->ip,
						   .to = item->to });
		fallthrough;
	case ITEM_TIP:
	case ITEM_RESUME:
		exec_context_stamp(&slow->exec, item->stamp);
		exec_context_change(&slow->exec, item, item->to);
		run_at(slow, item->to);
		if (item->type == ITEM_TIP)
			marked_switch_note_target(&slow->exec, item->to);
		break;
	case ITEM_ENABLE:
		if (!exec_context_has_timed_switches(&slow->exec) || timed_switch_place(slow))
			apply_enable(slow, item);
		break;
	case ITEM_DISABLE:
	case ITEM_ASYNC_DISABLE:
		apply_disable(slow, item);
		break;
	case ITEM_PAGING:
	case ITEM_VMCS:
		exec_context_change(&slow->exec, item, 0);
		break;
	case ITEM_PTWRITE:
		report(slow, (struct ptmod_event){ .type = PTMOD_EVENT_PTWRITE,
						   .width = item->width,
						   .ip = item->ip,
						   .value = item->value });
		break;
	case ITEM_NOTE:
		apply_note(slow, item);
		break;
	case ITEM_OVERFLOW:
		apply_overflow(slow);
		break;
	case ITEM_PSB:
		apply_psb(slow, item);
		break;
	default:
		slow->state = FLOW_DONE;
		break;
	}
}

/* Passes over a TNT or TIP that cannot be followed. */
static void drop_item(struct slow_path *slow)
{
	enum ptmod_gap_cause cause =
		slow->state == FLOW_NO_CODE ? PTMOD_GAP_NO_CODE : PTMOD_GAP_OVERFLOW;
	uint64_t end = items_offset(&slow->items);

	exec_context_stamp(&slow->exec, slow->item.stamp);
	report_gap(slow, cause, 0, slow->recovery.offset, end);
	if (slow->item.type == ITEM_TNT && is_kernel_address(slow->recovery.target))
		exec_context_miss_guest_kernel(&slow->exec);
	slow->recovery.offset = end;
	slow->has_item = false;
}

/*
 * A TIP is a safe place unless it was deferred: bits that follow it then lie in a TNT that was
 * dropped. A CPU that defers fills its TNTs. So after a TNT that had room left, the last TIP before
 * the next one was sent in its turn.
 */
static void recover_at_branch(struct slow_path *slow, const struct item *item)
{
	struct recovery *recovery = &slow->recovery;

	if (item->type == ITEM_TNT && recovery->has_target) {
		run_at(slow, recovery->target);
	} else if (item->type == ITEM_TNT) {
		recovery->dropped_bits = true;
		recovery->dropped_full_tnt = item->full;
		drop_item(slow);
	} else if (!recovery->dropped_bits) {
		slow_path_apply(slow);
	} else {
		recovery->target = item->to;
		recovery->has_target = !recovery->dropped_full_tnt && !slow->tips_deferred;
		drop_item(slow);
		exec_context_change(&slow->exec, item, item->to);
		marked_switch_note_target(&slow->exec, item->to);
	}
}

static void recover(struct slow_path *slow, const struct item *item)
{
	bool has_place = item->has_ip && (item->type == ITEM_NOTE || item->type == ITEM_PTWRITE);

	if (item->type == ITEM_TNT || item->type == ITEM_TIP) {
		recover_at_branch(slow, item);
	} else if (has_place && slow->state == FLOW_NO_CODE && item->ip != slow->ip &&
		   item->offset != slow->tried_offset) {
		/* Only once: the code there may not explain the item, and be lost again. */
		slow->tried_offset = item->offset;
		run_at(slow, item->ip);
	} else {
		/* A packet that has its place among the instructions lets no TIP stay behind. */
		slow->recovery.dropped_bits &= item->type == ITEM_NOTE && !item->has_ip;
		slow->recovery.has_target = false;
		slow->recovery.offset = items_offset(&slow->items);
		slow_path_apply(slow);
	}
}

void slow_path_idle(struct slow_path *slow)
{
	const struct item *item = slow_path_peek(slow);

	if (slow->state != FLOW_DISABLED)
		recover(slow, item);
	else if (item->type <= ITEM_ASYNC_DISABLE && item->type != ITEM_ENABLE)
		slow_path_abandon(slow, PTMOD_GAP_BAD_PACKET, 0);
	else
		slow_path_apply(slow);
}
