/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* Named rows of statistics, found by a pair of numbers. A zeroed table is empty. */
#ifndef PTMOD_ANALYSIS_KVM_TABLE_H
#define PTMOD_ANALYSIS_KVM_TABLE_H

#include "analysis/kvm/durations.h"
#include "util/map.h"

struct table_row {
	struct ptmod_kvm_row public;
	struct durations times;
	char name[];
};

struct table {
	VEC(struct table_row *) rows;
	struct map index;
	VEC(const struct ptmod_kvm_row *) sorted; /* those that have samples */
};

/* NULL if there is no such row yet. A full table gives the row of the others. */
struct table_row *table_find(const struct table *table, uint64_t key1, uint64_t key2);

/* NULL if there is no memory. */
struct table_row *table_add(struct table *table, uint64_t key1, uint64_t key2, const char *name);

/* Fills @sorted. Returns 0 or -ENOMEM. */
int table_sort(struct table *table, enum ptmod_kvm_order order);

void table_free(struct table *table);

#endif
