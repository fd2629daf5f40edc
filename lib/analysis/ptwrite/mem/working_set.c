// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * The distinct lines and pages of each interval. Each notes the last interval that touched it, so
 * no table of them is cleared between intervals, and 0 means that it is new.
 */
#include "analysis/ptwrite/mem/locality.h"

#define DEFAULT_INTERVALS 20
#define UNTIMED_INTERVAL 100000 /* references */

struct working_set {
	struct ptmod_locality *locality;
	uint64_t start_tsc, ticks; /* of an interval */
	struct map lines, pages; /* each gives the number of rows when it was last touched */
	struct map sites; /* references in this interval, by mapping and ip */
};

static bool is_in(const struct working_set *set, const struct ptmod_locality_row *row, uint64_t tsc)
{
	if (set->ticks && tsc)
		return tsc - row->tsc < set->ticks;
	return row->reads + row->writes < UNTIMED_INTERVAL;
}

static int start_interval(struct working_set *set, uint64_t tsc)
{
	struct ptmod_locality *locality = set->locality;
	struct ptmod_locality_row row = { .nr_sites = 1, .pid = -1, .tsc = tsc };

	if (set->ticks && tsc > set->start_tsc)
		row.tsc -= (tsc - set->start_tsc) % set->ticks;
	if (locality->rows.len >= PTMOD_LOCALITY_MAX)
		return -E2BIG;
	map_free(&set->sites);
	return vec_push(&locality->rows, row) ?:
		       vec_push(&locality->sites, (struct ptmod_locality_site){ .tid = -1 });
}

static int count_site(struct working_set *set, const struct ptmod_reference *reference)
{
	struct ptmod_locality *locality = set->locality;
	struct ptmod_locality_site *best = &locality->sites.at[locality->sites.len - 1];
	uint64_t *count;
	int status = locality_insert(&set->sites, reference->mapping, reference->ip, &count);

	if (!status && ++*count > best->references) {
		best->references = *count;
		best->ip = reference->ip;
		best->mapping = reference->mapping;
	}
	return status;
}

static int count_touch(void *arg, const struct touch *touch)
{
	struct working_set *set = arg;
	struct ptmod_locality *locality = set->locality;
	size_t number = locality->rows.len;
	struct ptmod_locality_row *row;
	uint64_t *line, *page;
	int status = 0;

	if (!number || !is_in(set, &locality->rows.at[number - 1], touch->batch->tsc)) {
		status = start_interval(set, touch->batch->tsc);
		number++;
	}
	status = status ?: locality_insert(&set->lines, touch->space, touch->address, &line);
	if (status)
		return status;
	row = &locality->rows.at[number - 1];
	if (touch->reference->flags & PTMOD_REFERENCE_WRITE)
		row->writes++;
	else
		row->reads++;
	if (*line != number) {
		status = locality_insert(&set->pages, touch->space,
					 touch->address / PTMOD_PAGE_BYTES, &page);
		if (status)
			return status;
		row->lines++;
		row->new_lines += !*line;
		row->pages += *page != number;
		*line = number;
		*page = number;
	}
	return count_site(set, touch->reference);
}

int locality_over_time(struct ptmod_locality *locality, struct ptmod_error *err)
{
	const struct ptmod_trace_info *info = ptmod_trace_info(locality->trace);
	struct working_set set = { .locality = locality, .ticks = locality->opts.interval_ticks };
	struct ptmod_decode_opts window;
	uint64_t end;
	int status = sized_import(&window, sizeof(window), locality->decode, err);

	if (status)
		return status;
	set.start_tsc = max_u64(info->first_tsc, window.from_tsc);
	end = min_u64(info->last_tsc, window.to_tsc ?: UINT64_MAX);
	if (!set.ticks && end > set.start_tsc)
		set.ticks = (end - set.start_tsc) / DEFAULT_INTERVALS + 1;
	status = locality_pass(locality, count_touch, &set, err);
	map_free(&set.lines);
	map_free(&set.pages);
	map_free(&set.sites);
	return status;
}
