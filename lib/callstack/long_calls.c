// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/* A frame is known by its id, and one that is resumed also by the time at which it is. */
#include "callstack/long_calls.h"

#define MAX_KEPT (((size_t)64 << 20) / sizeof(struct kept_report))

static uint64_t turn_of(const struct ptmod_frame *frame, uint64_t enter_tsc)
{
	return frame->flags & PTMOD_CALL_RESUMED ? enter_tsc + 1 : 0;
}

static void copy_report(struct long_calls *longs, struct kept_report *to,
			const struct ptmod_call *call)
{
	to->number = longs->nr_reports++;
	to->call = *call;
	to->lane = *call->lane;
	to->context = *call->lane->context;
	if (call->frame)
		to->frame = *call->frame;
	else if (call->gap)
		to->gap = *call->gap;
	else if (call->type == PTMOD_CALL_ON_CPU && call->wait)
		to->wait = *call->wait;
}

static int keep(struct long_calls *longs, const struct kept_report *report)
{
	if (longs->kept.len == MAX_KEPT) {
		longs->too_many = true;
		vec_free(&longs->kept);
	}
	return longs->too_many ? 0 : vec_push(&longs->kept, *report);
}

static int note_long(struct long_calls *longs, const struct kept_report *entered)
{
	uint64_t *bits = map_insert(&longs->bits, entered->frame.id / 64,
				    turn_of(&entered->frame, entered->call.tsc));

	if (!bits)
		return -ENOMEM;
	*bits |= 1ull << entered->frame.id % 64;
	longs->nr_long++;
	return keep(longs, entered);
}

static bool is_short_wait(const struct long_calls *longs, const struct ptmod_call *call)
{
	return call->type != PTMOD_CALL_GAP && call->type != CALL_AFTER_GAP &&
	       call->ticks < longs->min_ticks;
}

int long_calls_note(void *arg, const struct ptmod_call *call)
{
	struct long_calls *longs = arg;
	struct long_lane *lane = vec_slot(&longs->lanes, call->lane->index);
	struct kept_report report;

	if (!lane)
		return -ENOMEM;
	if (call->type == PTMOD_CALL_ENTER) {
		if (vec_reserve(&lane->entered, 1))
			return -ENOMEM;
		copy_report(longs, &lane->entered.at[lane->entered.len++], call);
		return 0;
	}
	if (call->type == PTMOD_CALL_LEAVE) {
		const struct kept_report *entered = &lane->entered.at[--lane->entered.len];

		if (call->frame->start_tsc + call->ticks < entered->call.tsc + longs->min_ticks)
			return 0;
		if (note_long(longs, entered))
			return -ENOMEM;
	} else if (is_short_wait(longs, call)) {
		return 0;
	}
	copy_report(longs, &report, call);
	return keep(longs, &report);
}

int long_calls_sift(void *arg, const struct ptmod_call *call)
{
	struct long_calls *longs = arg;
	struct long_lane *lane = vec_slot(&longs->lanes, call->lane->index);
	bool wanted;

	if (!lane)
		return -ENOMEM;
	if (call->type == PTMOD_CALL_ENTER) {
		const uint64_t *bits = map_find(&longs->bits, call->frame->id / 64,
						turn_of(call->frame, call->tsc));

		wanted = bits && *bits >> call->frame->id % 64 & 1;
		if (vec_push(&lane->is_long, wanted))
			return -ENOMEM;
	} else if (call->type == PTMOD_CALL_LEAVE) {
		wanted = lane->is_long.at[--lane->is_long.len];
	} else {
		wanted = !is_short_wait(longs, call);
	}
	return wanted && longs->call ? longs->call(longs->arg, call) : 0;
}

static int by_number(const void *left, const void *right)
{
	const struct kept_report *a = left, *b = right;

	return compare_u64(a->number, b->number);
}

int long_calls_replay(struct long_calls *longs, struct callstack *cs)
{
	int status = 0;

	vec_sort(&longs->kept, by_number);
	for (size_t i = 0; i < longs->kept.len && longs->call && !status; i++) {
		struct kept_report *report = &longs->kept.at[i];
		/* A handler may know a lane by its address, so that is put back to how it was. */
		struct lane *lane = cs->lanes.at[report->lane.index];

		lane->public = report->lane;
		lane->context = report->context;
		if (report->call.frame)
			report->call.frame = &report->frame;
		else if (report->call.gap)
			report->call.gap = &report->gap;
		else if (report->call.type == PTMOD_CALL_ON_CPU && report->call.wait)
			report->call.wait = &report->wait;
		status = longs->call(longs->arg, &report->call);
	}
	return status;
}

void long_calls_free(struct long_calls *longs)
{
	vec_for_each(lane, &longs->lanes) {
		vec_free(&lane->entered);
		vec_free(&lane->is_long);
	}
	vec_free(&longs->lanes);
	vec_free(&longs->kept);
	map_free(&longs->bits);
	*longs = (struct long_calls){ .min_ticks = longs->min_ticks,
				      .call = longs->call,
				      .arg = longs->arg };
}
