// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/* The distinct lines and pages of each interval. */
#include "analysis/ptwrite/mem/locality.h"

#define DEFAULT_INTERVALS 20
#define UNTIMED_INTERVAL 100000 /* references */

struct survey {
	struct ptmod_locality *locality;
	uint64_t start_tsc, ticks; /* of an interval */
	struct map lines, pages; /* each gives the number of rows when it was last touched */
	struct map sites; /* references in this interval, by mapping and ip */
};

static bool is_in(const struct survey *survey, const struct ptmod_locality_row *row, uint64_t tsc)
{
	if (survey->ticks && tsc)
		return tsc - row->tsc < survey->ticks;
	return row->reads + row->writes < UNTIMED_INTERVAL;
}

static int start_interval(struct survey *survey, uint64_t tsc)
{
	struct ptmod_locality *locality = survey->locality;
	struct ptmod_locality_row row = { .nr_sites = 1, .pid = -1, .tsc = tsc };

	if (survey->ticks && tsc > survey->start_tsc)
		row.tsc -= (tsc - survey->start_tsc) % survey->ticks;
	if (locality->rows.len >= PTMOD_LOCALITY_MAX)
		return -E2BIG;
	map_free(&survey->sites);
	return vec_push(&locality->rows, row) ?:
		       vec_push(&locality->sites, (struct ptmod_locality_site){ .tid = -1 });
}

static int count_site(struct survey *survey, const struct ptmod_reference *reference)
{
	struct ptmod_locality *locality = survey->locality;
	struct ptmod_locality_site *best = &locality->sites.at[locality->sites.len - 1];
	uint64_t *count;
	int status = locality_insert(&survey->sites, reference->mapping, reference->ip, &count);

	if (!status && ++*count > best->references) {
		best->references = *count;
		best->ip = reference->ip;
		best->mapping = reference->mapping;
	}
	return status;
}

static int count_touch(void *arg, const struct touch *touch)
{
	struct survey *survey = arg;
	struct ptmod_locality *locality = survey->locality;
	size_t number = locality->rows.len;
	struct ptmod_locality_row *row;
	uint64_t *line, *page;
	int status = 0;

	if (!number || !is_in(survey, &locality->rows.at[number - 1], touch->batch->tsc)) {
		status = start_interval(survey, touch->batch->tsc);
		number++;
	}
	status = status ?: locality_insert(&survey->lines, touch->space, touch->address, &line);
	if (status)
		return status;
	row = &locality->rows.at[number - 1];
	if (touch->reference->flags & PTMOD_REFERENCE_WRITE)
		row->writes++;
	else
		row->reads++;
	if (*line != number) {
		status = locality_insert(&survey->pages, touch->space,
					 touch->address / PTMOD_PAGE_BYTES, &page);
		if (status)
			return status;
		row->lines++;
		row->new_lines += !*line;
		row->pages += *page != number;
		*line = number;
		*page = number;
	}
	return count_site(survey, touch->reference);
}

int locality_over_time(struct ptmod_locality *locality, struct ptmod_error *err)
{
	const struct ptmod_trace_info *info = ptmod_trace_info(locality->trace);
	struct survey survey = { .locality = locality, .ticks = locality->opts.interval_ticks };
	struct ptmod_decode_opts window;
	uint64_t end;
	int status = sized_import(&window, sizeof(window), locality->decode, err);

	if (status)
		return status;
	survey.start_tsc = max_u64(info->first_tsc, window.from_tsc);
	end = min_u64(info->last_tsc, window.to_tsc ?: UINT64_MAX);
	if (!survey.ticks && end > survey.start_tsc)
		survey.ticks = (end - survey.start_tsc) / DEFAULT_INTERVALS + 1;
	status = locality_pass(locality, count_touch, &survey, err);
	map_free(&survey.lines);
	map_free(&survey.pages);
	map_free(&survey.sites);
	return status;
}
