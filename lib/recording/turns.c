// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * A turn is a thread's time on a CPU, from one context switch to the next. The kernel counts them,
 * so a number that is skipped is a turn on a CPU that was not traced.
 *
 * One array, in order of thread and then of time once the trace is committed.
 */
#include "recording/trace_private.h"
#include "util/search.h"

int turns_add(struct turns *turns, const struct sideband *record, struct ptmod_error *err)
{
	struct turn turn = { record->tsc, record->tid, record->count };

	return record->count && record->tid > 0 && vec_push(&turns->all, turn) ? error_nomem(err) :
										 0;
}

static int compare_turns(const void *left, const void *right)
{
	const struct turn *a = left, *b = right;

	return compare_u64(a->tid, b->tid) ?: compare_u64(a->tsc, b->tsc);
}

void turns_sort(struct turns *turns)
{
	if (turns->nr_sorted != turns->all.len)
		vec_sort(&turns->all, compare_turns);
	turns->nr_sorted = turns->all.len;
}

bool trace_misses_turn(const struct ptmod_trace *trace, int32_t tid, uint64_t from, uint64_t to)
{
	const struct turns *turns = &trace_private(trace)->turns;
	const struct turn *all = turns->all.at, left = { .tsc = from, .tid = tid };
	size_t next = partition_point(i, 0, turns->nr_sorted, compare_turns(&all[i], &left) <= 0);

	for (; next < turns->nr_sorted && all[next].tid == tid && all[next].tsc <= to; next++) {
		if (next && all[next - 1].tid == tid && all[next].number - all[next - 1].number > 1)
			return true;
	}
	return false;
}
