// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * Places the switches of PTMOD_F_TIMED_SWITCHES among the packets.
 *
 * Only user mode is traced, so no switch lies between a TIP.PGE and its TIP.PGD, and a time from
 * within that stretch decides. The driver lets an MTC period pass before the new thread runs, so a
 * stretch is also sure to be the old thread's if it is over by then. The CPU may drop MTCs, and
 * where neither rule is left, the stretch is nobody's.
 */
#include "decode/engine/timed_switch.h"

struct next_time {
	uint64_t tsc; /* on the host's clock */
	bool inside; /* of the stretch */
};

/* The next MTC or TSC. A CYC is only an estimate. */
static struct next_time find_next_time(const struct slow_path *slow)
{
	const struct items *items = &slow->items;
	struct packet_context context = items->context;
	struct timing timing = items->timing;
	struct ptmod_packet packet;
	bool inside = true;
	int size;

	for (const uint8_t *at = items->at;
	     (size = packet_parse_in(&context, at, items->segment.next_end, &packet)) > 0;
	     at += size) {
		timing_packet(&timing, &packet, false);
		if (packet.type == PTMOD_PACKET_TIP_PGD || packet.type == PTMOD_PACKET_OVF)
			inside = false;
		if (packet.type == PTMOD_PACKET_MTC || packet.type == PTMOD_PACKET_TSC)
			return (struct next_time){ timing.tsc + slow->exec.bias, inside };
	}
	return (struct next_time){ slow->exec.end_tsc, false };
}

static uint64_t mtc_ticks(const struct ptmod_cpu *cpu)
{
	unsigned int freq = min_u64(cpu->mtc_freq, TIMING_MAX_MTC_FREQ);

	return cpu->cpuid_15_eax ? ((uint64_t)cpu->cpuid_15_ebx << freq) / cpu->cpuid_15_eax : 0;
}

static void drop_stretch(struct slow_path *slow)
{
	uint64_t from = slow->item.offset;

	/* The CPU does not repeat a mode, and may compress a return to a call that is dropped. */
	slow->stack.top = slow->stack.floor = 0;
	slow->calls_lost = true;
	do {
		if (slow->item.type == ITEM_ENABLE || slow->item.type == ITEM_TIP ||
		    slow->item.type == ITEM_ASYNC)
			exec_context_change(&slow->exec, &slow->item, slow->item.to);
		items_next(&slow->items, &slow->item);
	} while (slow->item.type != ITEM_DISABLE && slow->item.type != ITEM_ASYNC_DISABLE &&
		 slow->item.type != ITEM_OVERFLOW && slow->item.type < ITEM_PSB);
	slow->has_item = slow->item.type >= ITEM_OVERFLOW;
	slow->state = FLOW_DISABLED;
	emit_gap(&slow->exec.emitter,
		 &(struct ptmod_event){ .type = PTMOD_EVENT_GAP,
					.offset = from,
					.gap = { .cause = PTMOD_GAP_NO_OWNER,
						 .bytes = slow->item.offset - from } });
	exec_context_lose(&slow->exec, PTMOD_GAP_NO_OWNER);
}

bool timed_switch_place(struct slow_path *slow)
{
	struct exec_context *exec = &slow->exec;
	struct next_time next;

	if (exec->resolved.next_switch > exec->latest)
		return true;
	next = find_next_time(slow);
	next.tsc = min_u64(next.tsc, exec->latest);
	while (next.inside && exec->resolved.next_switch <= next.tsc &&
	       exec->resolved.next_switch > exec->emitter.tsc)
		exec_context_host_time(exec, exec->resolved.next_switch);
	if (exec->resolved.tid && (next.tsc < exec->resolved.next_switch ||
				   next.tsc - exec->resolved.next_switch < mtc_ticks(slow->cpu)))
		return true;
	drop_stretch(slow);
	return false;
}

void timed_switch_lose_segment(struct slow_path *slow, enum ptmod_gap_cause cause)
{
	if (!exec_context_has_timed_switches(&slow->exec) || !slow->exec.settled)
		return;
	exec_context_lose(&slow->exec, cause);
	exec_context_stamp(&slow->exec, items_stamp(&slow->items));
}
