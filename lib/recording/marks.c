// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/* One array, in order of thread and then of time once the trace is committed. */
#include "recording/trace_private.h"
#include "util/search.h"

#define MAX_BYTES (256 << 20)

int marks_add(struct ptmod_trace *trace, const struct sideband *record, struct ptmod_error *err)
{
	struct marks *marks = &trace_private(trace)->marks;
	size_t limit = byte_limit_for(ptmod_trace_info(trace), MAX_BYTES) / sizeof(*marks->all.at);
	size_t count = record->nr_bytes / sizeof(*marks->all.at);

	if (marks->all.len + count > limit) {
		trace_warn(
			trace,
			"only the first %zu switches of stacks are used, so later calls may be ambiguous; record for a shorter time",
			limit);
		return 0;
	}
	if (vec_reserve(&marks->all, count))
		return error_nomem(err);
	if (count)
		memcpy(marks->all.at + marks->all.len, record->bytes,
		       count * sizeof(*marks->all.at));
	marks->all.len += count;
	return 0;
}

static int compare_marks(const void *left, const void *right)
{
	const struct sideband_mark *a = left, *b = right;

	return compare_u64((uint32_t)a->tid, (uint32_t)b->tid) ?: compare_u64(a->tsc, b->tsc);
}

void marks_sort(struct marks *marks)
{
	if (marks->nr_sorted != marks->all.len)
		vec_sort(&marks->all, compare_marks);
	marks->nr_sorted = marks->all.len;
}

struct sideband_mark trace_next_mark(const struct ptmod_trace *trace, int32_t tid, uint64_t tsc)
{
	const struct marks *marks = &trace_private(trace)->marks;
	struct sideband_mark wanted = { .tsc = tsc, .tid = tid };
	size_t index = partition_point(i, 0, marks->nr_sorted,
				       compare_marks(&marks->all.at[i], &wanted) < 0);

	if (index == marks->nr_sorted || marks->all.at[index].tid != tid)
		return (struct sideband_mark){ 0 };
	return marks->all.at[index];
}
