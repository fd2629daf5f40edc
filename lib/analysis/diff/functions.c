// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/* Two profiles, joined by name alone: addresses and file names differ between builds. */
#include <ptmod/diff.h>
#include <ptmod/profile.h>

#include "util/map.h"
#include "util/pool.h"
#include "util/vec.h"

#define NS_PER_SECOND 1000000000

struct diff {
	struct ptmod_diff public;
	VEC(struct ptmod_diff_row) rows;
	struct pool names;
	struct map index; /* by a name's pointer: its row, plus one */
};

static int add_row(struct diff *diff, int side, const struct ptmod_profile_row *from, uint64_t hz)
{
	const uint64_t values[] = { from->self, from->calls,
				    (unsigned __int128)from->self_ticks * NS_PER_SECOND / hz };
	const char *name = from->function ?: "[unknown]";
	struct ptmod_diff_row *row;
	uint64_t *slot;

	name = pool_intern(&diff->names, name, strlen(name));
	slot = name ? map_insert(&diff->index, (uintptr_t)name, 0) : NULL;
	if (slot && !*slot)
		*slot = diff->index.len;
	row = slot ? vec_slot(&diff->rows, *slot - 1) : NULL;
	if (!row)
		return -ENOMEM;
	row->function = name;
	for (size_t i = 0; i < ARRAY_SIZE(values); i++) {
		row->values[i][side] += values[i];
		diff->public.total.values[i][side] += values[i];
	}
	return 0;
}

static int add_side(struct diff *diff, int side, struct ptmod_trace *trace,
		    struct ptmod_calls *calls, struct ptmod_error *err)
{
	uint64_t hz = ptmod_trace_info(trace)->tsc_hz ?: NS_PER_SECOND;
	const struct ptmod_profile_row *row;
	struct ptmod_profile *profile;
	int status = ptmod_profile_from_calls(&profile, calls, NULL, err);

	if (status)
		return status;
	for (size_t i = 0; !status && (row = ptmod_profile_row(profile, i)); i++)
		status = add_row(diff, side, row, hz) ? error_nomem(err) : 0;
	ptmod_profile_free(profile);
	return status;
}

static uint64_t distance(const uint64_t pair[2])
{
	return max_u64(pair[0], pair[1]) - min_u64(pair[0], pair[1]);
}

static int by_difference(const void *left, const void *right, void *arg)
{
	const struct ptmod_diff_row *a = left, *b = right;
	uint32_t measure = *(uint32_t *)arg;
	int order = compare_u64(distance(b->values[measure]), distance(a->values[measure]));

	return order ?: strcmp(a->function, b->function);
}

int ptmod_diff_functions(struct ptmod_diff **result, struct ptmod_trace *const traces[2],
			 struct ptmod_calls *const calls[2], uint32_t measure,
			 struct ptmod_error *err)
{
	struct diff *diff;
	int status = 0;

	if (measure > PTMOD_DIFF_TIME)
		return error_set(err, -EINVAL,
				 "there is no measure %u; use enum ptmod_diff_measure", measure);
	diff = calloc(1, sizeof(*diff));
	if (!diff)
		return error_nomem(err);
	for (int side = 0; !status && side < 2; side++)
		status = add_side(diff, side, traces[side], calls[side], err);
	if (status) {
		ptmod_diff_free(&diff->public);
		return status;
	}
	if (diff->rows.len)
		qsort_r(diff->rows.at, diff->rows.len, sizeof(*diff->rows.at), by_difference,
			&measure);
	diff->public.rows = diff->rows.at;
	diff->public.nr_rows = diff->rows.len;
	diff->public.total.function = "[all]";
	*result = &diff->public;
	return 0;
}

void ptmod_diff_free(struct ptmod_diff *public)
{
	struct diff *diff = (struct diff *)public;

	if (!diff)
		return;
	vec_free(&diff->rows);
	pool_free(&diff->names);
	map_free(&diff->index);
	free(diff);
}
