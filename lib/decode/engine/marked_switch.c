// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * Places the switches of PTMOD_F_TIMED_SWITCHES in a trace of the kernel.
 *
 * At each switch the driver takes the time and then jumps to a mark, one of a few addresses in
 * turn. The thread changes at that TIP. Time only has to tell which few switches lie near a PSB;
 * the first mark after the PSB then says which of them is next. So this needs no MTC.
 */
#include "decode/engine/marked_switch.h"
#include "util/history.h"

/* A switch whose time is further than this from a PSB's has its mark on the same side. */
#define NEAR_TICKS (1 << 17)
/* How far a TSC packet may lag behind an RDTSC that ran before it. No segment is that short. */
#define SKEW_TICKS 512
/* So many marks in a row differ. */
#define NR_DIFFERENT 4

static const struct history *marks_of(const struct exec_context *exec)
{
	return image_switch_marks(exec_context_cache(exec)->image, exec->query.stream);
}

static void take_turn(struct exec_context *exec, uint64_t tsc)
{
	const struct history *marks = marks_of(exec);
	size_t next = history_rank(marks, tsc, UINT64_MAX);
	bool is_due = next < marks->entries.len && marks->entries.at[next].tsc <= exec->end_tsc;

	exec->marks.next_ip = is_due ? marks->entries.at[next].number : 0;
	exec->marks.next_tsc = is_due ? marks->entries.at[next].tsc : UINT64_MAX;
	exec->marks.bound = 0;
	exec_context_take_turn(exec, tsc);
}

void marked_switch_pass(struct exec_context *exec, uint64_t tsc)
{
	while (exec->marks.next_ip && exec->marks.next_tsc <= tsc) {
		exec_context_host_time(exec, exec->marks.next_tsc);
		take_turn(exec, exec->marks.next_tsc);
		if (exec->in_gap)
			emit_gap(&exec->emitter,
				 &(struct ptmod_event){ .type = PTMOD_EVENT_GAP,
							.offset = exec->query.offset,
							.gap.cause = exec->gap_cause });
	}
}

/* A time in the turn that holds at the PSB, if the marks in [@first, @end) may lie on either side. */
static uint64_t look_ahead(const struct slow_path *slow, const struct history_entry *first,
			   const struct history_entry *end)
{
	struct items items = slow->items;
	struct item item;

	items.timeless = true;
	do {
		items_next(&items, &item);
		for (const struct history_entry *mark = first; mark < end; mark++) {
			if (item.type == ITEM_TIP && item.to == mark->number)
				return mark->tsc - 1;
		}
	} while (item.type != ITEM_OVERFLOW && item.type < ITEM_PSB);
	/* No mark follows soon, so one whose time is just after the PSB's came before it. */
	return slow->exec.emitter.tsc + (item.type == ITEM_PSB ? SKEW_TICKS : 0);
}

static uint64_t find_turn(const struct slow_path *slow, const struct history *marks)
{
	const struct exec_context *exec = &slow->exec;
	uint64_t now = exec->emitter.tsc;
	size_t next = history_rank(marks, now, UINT64_MAX);
	size_t from = max_u64(
		next - min_u64(next, NR_DIFFERENT / 2),
		history_rank(marks, max_u64(now - min_u64(now, NEAR_TICKS), exec->marks.span_tsc),
			     UINT64_MAX));
	size_t to =
		min_u64(next + NR_DIFFERENT / 2,
			history_rank(marks, min_u64(now + NEAR_TICKS, exec->end_tsc), UINT64_MAX));

	if (from >= to)
		return now;
	/* The first mark to come may be that of a later switch, however far off. */
	to = max_u64(to, min_u64(next + 1, history_rank(marks, exec->end_tsc, UINT64_MAX)));
	return look_ahead(slow, marks->entries.at + from, marks->entries.at + to);
}

void marked_switch_enter(struct slow_path *slow)
{
	struct exec_context *exec = &slow->exec;
	const struct history *marks =
		exec_context_has_marked_switches(exec) ? marks_of(exec) : NULL;
	uint64_t turn;

	if (!marks)
		return;
	exec->marks.segment_end_tsc = exec_context_segment_end(exec, &slow->items);
	turn = max_u64(find_turn(slow, marks), exec->marks.span_tsc);
	if (exec->settled && !exec->in_gap)
		turn = max_u64(turn, exec->query.turn_tsc);
	if (exec->settled)
		marked_switch_pass(exec, turn);
	take_turn(exec, turn);
}

void marked_switch_lose_segment(struct slow_path *slow, enum ptmod_gap_cause cause)
{
	struct exec_context *exec = &slow->exec;
	uint64_t end;

	if (!exec->marks.next_ip)
		return;
	exec_context_lose(exec, cause);
	end = exec_context_segment_end(exec, &slow->items);
	/* Else no PSB+ tells the time, and a later one or the span's end passes the switches. */
	if (end != exec->end_tsc)
		marked_switch_pass(exec, end);
}

/* Every form of TIP has the low 16 bits. Where they match by chance, the slow path steps over. */
const uint8_t *marked_switch_bound(struct slow_path *slow)
{
	struct switch_marks *marks = &slow->exec.marks;
	const struct segment *segment = &slow->items.segment;
	const uint8_t *at = slow->items.at, low[] = { marks->next_ip, marks->next_ip >> 8 };

	if (marks->next_tsc - min_u64(marks->next_tsc, NEAR_TICKS) > marks->segment_end_tsc ||
	    at >= segment->end)
		return segment->end;
	if (segment->begin + marks->bound < at) {
		const uint8_t *found = memmem(at + 1, segment->end - at - 1, low, sizeof(low));

		marks->bound = (found ? found - 1 : segment->end) - segment->begin;
	}
	return segment->begin + marks->bound;
}
