// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * Splits references into the lines or pages that they touch, for each of the reports. Tables are
 * bounded by PTMOD_LOCALITY_MAX: past it a report fails, and never drops counts.
 */
#include "analysis/ptwrite/mem/locality.h"

struct pass {
	touch_fn *take;
	void *arg;
	uint64_t granule;
};

int locality_insert(struct map *map, uint64_t key1, uint64_t key2, uint64_t **value)
{
	*value = map_find(map, key1, key2);
	if (*value)
		return 0;
	if (map->len >= PTMOD_LOCALITY_MAX)
		return -E2BIG;
	*value = map_insert(map, key1, key2);
	return *value ? 0 : -ENOMEM;
}

/* A machine's kernel half is shared by all its processes. CR3 stands in for an unknown process. */
static uint64_t space_of(const struct ptmod_context *context, uint64_t address)
{
	uint64_t machine = context->guest ? (uint64_t)(context->vm + 2U) << 40 : 0;

	if (is_kernel_address(address))
		return machine | UINT32_MAX;
	if (context->guest || context->pid < 0)
		return machine | 1ULL << 63 | context->cr3 >> 12;
	return context->pid;
}

static int touch_all(const struct pass *pass, struct touch *touch)
{
	uint64_t at = touch->reference->address, left = touch->reference->size;
	int status = 0;

	if (left / pass->granule > PTMOD_LOCALITY_MAX)
		return -E2BIG;
	touch->space = space_of(touch->batch->context, at);
	while (left && !status) {
		uint64_t offset = at & (pass->granule - 1);
		uint64_t size = min_u64(left, pass->granule - offset);

		touch->address = at - offset;
		touch->bytes = size < 64 ? ((1ULL << size) - 1) << offset % 64 : UINT64_MAX;
		status = pass->take(pass->arg, touch);
		at += size;
		left -= size;
	}
	return status;
}

static int take_references(void *pass, const struct ptmod_references *batch)
{
	struct touch touch = { .batch = batch };
	int status = 0;

	for (size_t i = 0; i < batch->len && !status; i++) {
		touch.reference = &batch->at[i];
		status = touch_all(pass, &touch);
	}
	return status;
}

int locality_pass(struct ptmod_locality *locality, touch_fn *take, void *arg,
		  struct ptmod_error *err)
{
	bool pages = locality->opts.report == PTMOD_LOCALITY_PAGES;
	struct pass pass = { take, arg, pages ? PTMOD_PAGE_BYTES : PTMOD_LINE_BYTES };
	struct ptmod_mem_opts opts = {
		.size = sizeof(opts),
		.handle = take_references,
		.arg = &pass,
		.object = locality->opts.object,
		.range = locality->opts.range,
	};
	const struct ptmod_totals *totals;
	struct ptmod_mem *mem;
	int status = ptmod_mem_open(&mem, locality->trace, &opts, err);

	if (status)
		return status;
	status = ptmod_mem_run(mem, locality->decode, &totals, err);
	if (!status) {
		locality->totals = *totals;
		locality->mem_totals = *ptmod_mem_totals(mem);
	} else if (status == -E2BIG) {
		error_set(
			err, status,
			"the report has more than %d things to count; narrow it with --range, --object or --time",
			PTMOD_LOCALITY_MAX);
	}
	ptmod_mem_close(mem);
	return status;
}

static int build(struct ptmod_locality *locality, struct ptmod_error *err)
{
	struct ptmod_locality_opts *opts = &locality->opts;
	size_t first = 0;
	int status;

	opts->limit = opts->limit ?: 20;
	opts->min_writes = opts->min_writes ?: 16;
	if (opts->report > PTMOD_LOCALITY_SHARING)
		return error_set(err, -EINVAL, "there is no report number %u", opts->report);
	if (opts->report == PTMOD_LOCALITY_WORKING_SET)
		status = locality_over_time(locality, err);
	else
		status = locality_of_places(locality, err);
	if (status)
		return status;
	/* Only now, as the array of sites moved while it grew. */
	vec_for_each(row, &locality->rows) {
		row->sites = locality->sites.at + first;
		first += row->nr_sites;
	}
	return 0;
}

int ptmod_locality_build(struct ptmod_locality **result, struct ptmod_trace *trace,
			 const struct ptmod_decode_opts *decode,
			 const struct ptmod_locality_opts *opts, struct ptmod_error *err)
{
	struct ptmod_locality *locality = calloc(1, sizeof(*locality));
	int status;

	if (!locality)
		return error_nomem(err);
	locality->trace = trace;
	locality->decode = decode;
	status = sized_import(&locality->opts, sizeof(locality->opts), opts, err) ?:
			 build(locality, err);
	if (status)
		ptmod_locality_free(locality);
	else
		*result = locality;
	return status;
}

const struct ptmod_locality_row *ptmod_locality_row(const struct ptmod_locality *locality,
						    size_t index)
{
	return index < locality->rows.len ? &locality->rows.at[index] : NULL;
}

const struct ptmod_mem_totals *ptmod_locality_mem_totals(const struct ptmod_locality *locality)
{
	return &locality->mem_totals;
}

const struct ptmod_totals *ptmod_locality_totals(const struct ptmod_locality *locality)
{
	return &locality->totals;
}

void ptmod_locality_free(struct ptmod_locality *locality)
{
	if (!locality)
		return;
	vec_free(&locality->rows);
	vec_free(&locality->sites);
	free(locality);
}
