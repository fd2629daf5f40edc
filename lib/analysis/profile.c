// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/* The rows of a profile, their order, and how counts fill them. */
#include "analysis/profile.h"
#include "callstack/traits.h"

/* Mappings that differ only in their process share their rows. */
static uint64_t code_key(const struct ptmod_mapping *mapping)
{
	uint64_t owner;

	if (!mapping)
		return 0;
	owner = (mapping->vmcs + (uint32_t)mapping->vm) * 0x9e3779b97f4a7c15ull + mapping->cr3;
	return owner * 0xd6e8feb86659fd93ull + mapping->object->index;
}

static uint32_t add_row(struct ptmod_profile *profile, uint64_t key1, uint64_t key2,
			const struct ptmod_profile_row *row)
{
	uint64_t *slot = map_insert(&profile->by_key, key1, key2);

	if (slot && !*slot && !vec_push(&profile->rows, *row))
		*slot = profile->rows.len;
	return slot ? *slot - 1 : NO_ROW;
}

/* A line that is inlined has a row for each function that it lies in. */
static uint32_t row_of_line(struct ptmod_profile *profile, uint64_t key,
			    const struct ptmod_function *function,
			    const struct ptmod_profile_row *row)
{
	uint64_t *source = map_insert(&profile->sources, (uintptr_t)row->file, (uintptr_t)function);

	if (!source)
		return NO_ROW;
	*source = *source ?: profile->sources.len;
	/* No pointer has the top bit. */
	return add_row(profile, key, 1ull << 63 | *source << 32 | row->line, row);
}

/* Linux makes some of its thunks at run time, in objects of their own. The first stands for all. */
static uint32_t row_of_thunks(struct ptmod_profile *profile, uint64_t owner, uint32_t number)
{
	const struct ptmod_mapping *mapping = ptmod_mapping_get(profile->trace, number);
	struct ptmod_profile_row row = { .function = "[thunks]",
					 .mapping = number,
					 .ip = mapping->first };
	uint32_t index = add_row(profile, owner,
				 is_kernel_address(row.ip) ? 1 : (uintptr_t)mapping->object, &row);

	if (index != NO_ROW && is_kernel_address(row.ip) &&
	    number < profile->rows.at[index].mapping) {
		profile->rows.at[index].mapping = number;
		profile->rows.at[index].ip = row.ip;
	}
	return index;
}

/* As a routine is: one for each guest, whatever the address space. */
static uint32_t row_of_function(struct ptmod_profile *profile, const struct ptmod_mapping *mapping,
				const struct ptmod_function *function,
				struct ptmod_profile_row *row)
{
	uint64_t owner = mapping->vm >= 0 ? (uint64_t)mapping->vm : mapping->vmcs;

	row->ip = function->address + mapping->bias;
	if (!map_find(&profile->by_key, owner, (uintptr_t)function) &&
	    traits_name_thunk(function, row->ip))
		return row_of_thunks(profile, owner, row->mapping);
	return add_row(profile, owner, (uintptr_t)function, row);
}

uint32_t profile_row_at(struct ptmod_profile *profile, uint32_t number, uint64_t ip)
{
	const struct ptmod_mapping *mapping = ptmod_mapping_get(profile->trace, number);
	struct ptmod_profile_row row = { .mapping = number, .ip = ip };
	const struct ptmod_function *function;
	struct ptmod_source source;

	if (profile->opts.by == PTMOD_PROFILE_BY_IP)
		return add_row(profile, code_key(mapping), ip, &row);
	if (profile->opts.by == PTMOD_PROFILE_BY_OBJECT) {
		row.ip = mapping ? mapping->first : 0;
		return add_row(profile, code_key(mapping), 0, &row);
	}
	function = ptmod_function_at(profile->trace, number, ip);
	row.function = function ? function->name : NULL;
	if (profile->opts.by == PTMOD_PROFILE_BY_LINE &&
	    !ptmod_source_at(profile->trace, number, ip, &source)) {
		row.file = source.file;
		row.line = source.line;
		return row_of_line(profile, code_key(mapping), function, &row);
	}
	if (!function)
		return add_row(profile, code_key(mapping), 0, &row);
	return row_of_function(profile, mapping, function, &row);
}

uint32_t profile_row_of_thread(struct ptmod_profile *profile, const struct ptmod_context *context)
{
	struct ptmod_context *copy = malloc(sizeof(*copy));
	struct ptmod_profile_row row = { .thread = copy };
	char label[PTMOD_LABEL_MAX];

	if (!copy || vec_push(&profile->contexts, copy)) {
		free(copy);
		return NO_ROW;
	}
	*copy = *context;
	ptmod_context_label(profile->trace, context, label);
	row.function = pool_intern(&profile->labels, label, strlen(label));
	return row.function ? add_row(profile, 0, (uintptr_t)row.function, &row) : NO_ROW;
}

static uint64_t order_value(const struct ptmod_profile_row *row, uint32_t order)
{
	const uint64_t values[] = { row->self, row->total, row->calls, row->self_ticks,
				    row->total_ticks };

	return values[order];
}

/* Ties go by address, so that the order does not depend on which row was made first. */
static int compare_rows(const void *left, const void *right, void *arg)
{
	const struct ptmod_profile_row *a = left, *b = right;
	uint32_t order = *(uint32_t *)arg;

	return compare_u64(order_value(b, order), order_value(a, order)) ?:
		       compare_u64(a->ip, b->ip)			 ?:
		       compare_u64(a->mapping, b->mapping)		 ?:
		       strcmp(a->function ?: "", b->function ?: "");
}

int profile_new(struct ptmod_profile **result, struct ptmod_trace *trace,
		const struct ptmod_profile_opts *theirs, struct ptmod_error *err)
{
	struct ptmod_profile_opts opts;
	int status = sized_import(&opts, sizeof(opts), theirs, err);

	*result = NULL;
	if (status)
		return status;
	if (opts.by > PTMOD_PROFILE_BY_THREAD || opts.order > PTMOD_ORDER_TOTAL_TIME) {
		error_set(err, -EINVAL, "unknown kind or order of profile; see ptmod/profile.h");
		return -EINVAL;
	}
	if (opts.callers && opts.by != PTMOD_PROFILE_BY_FUNCTION) {
		error_set(err, -EINVAL,
			  "callers are rows by function; choose that kind of profile");
		return -EINVAL;
	}
	*result = calloc(1, sizeof(**result));
	if (!*result)
		return error_nomem(err);
	(*result)->trace = trace;
	(*result)->opts = opts;
	return 0;
}

int profile_finish(struct ptmod_profile **result, int status)
{
	struct ptmod_profile *profile = *result;

	if (status) {
		ptmod_profile_free(profile);
		*result = NULL;
		return status;
	}
	if (profile->rows.len)
		qsort_r(profile->rows.at, profile->rows.len, sizeof(*profile->rows.at),
			compare_rows, &profile->opts.order);
	if (profile->opts.limit)
		profile->rows.len = min_u64(profile->rows.len, profile->opts.limit);
	/* Only now, so that symbols are loaded just for the rows that are kept. */
	vec_for_each(row, &profile->rows) {
		const struct ptmod_function *function;

		if (profile->opts.by != PTMOD_PROFILE_BY_IP)
			break;
		function = ptmod_function_at(profile->trace, row->mapping, row->ip);
		row->function = function ? function->name : NULL;
	}
	return 0;
}

/* A count that at least @limit distinct addresses reach, so that the rest need no rows. */
static uint64_t least_kept(const struct ptmod_count *counts, size_t nr_counts, uint64_t limit)
{
	size_t by_magnitude[64] = { 0 }, reached = 0;

	for (size_t i = 0; limit && i < nr_counts; i++) {
		if (!i || counts[i].ip != counts[i - 1].ip)
			by_magnitude[63 - __builtin_clzll(counts[i].count | 1)]++;
	}
	for (int bit = 63; limit && bit; bit--) {
		reached += by_magnitude[bit];
		if (reached >= limit)
			return 1ull << bit;
	}
	return 0;
}

int ptmod_profile_from_counts(struct ptmod_profile **result, struct ptmod_trace *trace,
			      const struct ptmod_count *counts, size_t nr_counts,
			      const struct ptmod_profile_opts *opts, struct ptmod_error *err)
{
	int status = profile_new(result, trace, opts, err);
	struct ptmod_profile *profile = *result;
	uint64_t least = 0;

	if (status)
		return status;
	if (profile->opts.callers || profile->opts.by == PTMOD_PROFILE_BY_THREAD)
		return profile_finish(result, error_set(err, -EINVAL,
							"counts know neither threads nor callers; "
							"use ptmod_profile_from_calls()"));
	if (profile->opts.by == PTMOD_PROFILE_BY_IP)
		least = least_kept(counts, nr_counts, profile->opts.limit);
	for (size_t i = 0, end; i < nr_counts; i = end) {
		uint64_t sum = 0;

		for (end = i; end < nr_counts && counts[end].ip == counts[i].ip; end++)
			sum += counts[end].count;
		for (; sum >= least && i < end; i++) {
			uint32_t row = profile_row_at(profile, counts[i].mapping, counts[i].ip);

			if (row == NO_ROW)
				return profile_finish(result, error_nomem(err));
			profile->rows.at[row].self += counts[i].count;
		}
	}
	return profile_finish(result, 0);
}

const struct ptmod_profile_row *ptmod_profile_row(const struct ptmod_profile *profile, size_t index)
{
	return index < profile->rows.len ? &profile->rows.at[index] : NULL;
}

void profile_clear(struct ptmod_profile *profile)
{
	vec_free(&profile->rows);
	map_free(&profile->by_key);
}

void ptmod_profile_free(struct ptmod_profile *profile)
{
	if (!profile)
		return;
	profile_clear(profile);
	map_free(&profile->sources);
	pool_free(&profile->labels);
	vec_for_each(context, &profile->contexts)
		free(*context);
	vec_free(&profile->contexts);
	free(profile);
}
