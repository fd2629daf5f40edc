// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * The rows of a report. Each has its own allocation, so pointers to it last. Keys beyond
 * PTMOD_KVM_MAX_ROWS share one last row, so that totals stay right in bounded memory.
 */
#include "analysis/kvm/table.h"

struct table_row *table_find(const struct table *table, uint64_t key1, uint64_t key2)
{
	const uint64_t *index = map_find(&table->index, key1, key2);

	if (index)
		return table->rows.at[*index];
	return table->rows.len > PTMOD_KVM_MAX_ROWS ? table->rows.at[PTMOD_KVM_MAX_ROWS] : NULL;
}

struct table_row *table_add(struct table *table, uint64_t key1, uint64_t key2, const char *name)
{
	const char *text = table->rows.len < PTMOD_KVM_MAX_ROWS ? name : "(others)";
	struct table_row *row = calloc(1, sizeof(*row) + strlen(text) + 1);
	uint64_t *index = NULL;

	if (row && !vec_reserve(&table->rows, 1))
		index = map_insert(&table->index, key1, key2);
	if (!index) {
		free(row);
		return NULL;
	}
	row->public.name = memcpy(row->name, text, strlen(text) + 1);
	*index = table->rows.len;
	table->rows.at[table->rows.len++] = row;
	return row;
}

static double sort_value(const struct ptmod_kvm_row *row, enum ptmod_kvm_order order)
{
	const double values[] = {
		[PTMOD_KVM_SORT_SAMPLES] = (double)row->samples,
		[PTMOD_KVM_SORT_TOTAL] = (double)row->total_ns,
		[PTMOD_KVM_SORT_MAX] = (double)row->max_ns,
		[PTMOD_KVM_SORT_MIN] = (double)row->min_ns,
		[PTMOD_KVM_SORT_MEAN] = row->mean_ns,
		[PTMOD_KVM_SORT_MEDIAN] = (double)row->median_ns,
		[PTMOD_KVM_SORT_P99] = (double)row->p99_ns,
	};

	return order < ARRAY_SIZE(values) ? values[order] : 0;
}

static int compare_rows(const void *left, const void *right, void *order)
{
	const struct ptmod_kvm_row *a = *(const struct ptmod_kvm_row *const *)left;
	const struct ptmod_kvm_row *b = *(const struct ptmod_kvm_row *const *)right;
	double one = sort_value(a, *(enum ptmod_kvm_order *)order);
	double other = sort_value(b, *(enum ptmod_kvm_order *)order);

	if (one != other)
		return one > other ? -1 : 1;
	return strcmp(a->name, b->name);
}

int table_sort(struct table *table, enum ptmod_kvm_order order)
{
	table->sorted.len = 0;
	vec_for_each(row, &table->rows) {
		if (!(*row)->times.count)
			continue;
		durations_sum_up(&(*row)->times, &(*row)->public);
		if (vec_push(&table->sorted, &(*row)->public))
			return -ENOMEM;
	}
	if (table->sorted.len)
		qsort_r(table->sorted.at, table->sorted.len, sizeof(void *), compare_rows, &order);
	return 0;
}

void table_free(struct table *table)
{
	vec_for_each(row, &table->rows) {
		durations_free(&(*row)->times);
		free(*row);
	}
	vec_free(&table->rows);
	vec_free(&table->sorted);
	map_free(&table->index);
}
