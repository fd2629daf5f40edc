// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * The hottest lines or pages, and the shared lines. One pass ranks them, and a second counts the
 * instructions of just the best: for all of them, that would not fit in memory.
 */
#include "analysis/ptwrite/mem/locality.h"

/* So many of a line's writers are compared with each other. */
#define MAX_COMPARED 64

struct place {
	uint64_t space, address;
	uint64_t reads, writes, handovers;
	int32_t pid;
	uint32_t writer; /* the latest: its index + 1 */
	uint32_t writers; /* the same for the head of their list */
	uint32_t nr_writers : 31;
	uint32_t false_sharing : 1;
};

struct writer {
	uint64_t writes, bytes;
	int32_t tid;
	uint32_t next;
};

struct counted_site {
	struct ptmod_locality_site site;
	size_t row;
};

struct line_counts {
	const struct ptmod_locality_opts *opts;
	bool sharing;
	struct map index; /* of places, + 1; in the second pass only of those that are rows */
	VEC(struct place) places;
	VEC(struct writer) writers;
	struct map site_index;
	VEC(struct counted_site) sites;
};

static bool is_write(const struct touch *touch)
{
	return touch->reference->flags & PTMOD_REFERENCE_WRITE;
}

static int count_writer(struct line_counts *counts, struct place *place, const struct touch *touch)
{
	int32_t tid = touch->batch->context->tid;
	uint32_t number = place->writer;

	if (!number || counts->writers.at[number - 1].tid != tid) {
		place->handovers += !!number;
		for (number = place->writers; number && counts->writers.at[number - 1].tid != tid;)
			number = counts->writers.at[number - 1].next;
	}
	if (!number) {
		struct writer fresh = { .tid = tid, .next = place->writers };

		if (counts->writers.len >= PTMOD_LOCALITY_MAX)
			return -E2BIG;
		if (vec_push(&counts->writers, fresh))
			return -ENOMEM;
		number = counts->writers.len;
		place->writers = number;
	}
	place->writer = number;
	counts->writers.at[number - 1].writes++;
	counts->writers.at[number - 1].bytes |= touch->bytes;
	return 0;
}

static int count_place(void *arg, const struct touch *touch)
{
	struct line_counts *counts = arg;
	struct place *place;
	uint64_t *number;
	int status;

	if (counts->sharing && !is_write(touch))
		return 0;
	status = locality_insert(&counts->index, touch->space, touch->address, &number);
	if (status)
		return status;
	if (!*number) {
		struct place fresh = {
			.space = touch->space,
			.address = touch->address,
			.pid = touch->batch->context->pid,
		};

		if (vec_push(&counts->places, fresh))
			return -ENOMEM;
		*number = counts->places.len;
	}
	place = &counts->places.at[*number - 1];
	place->reads += !is_write(touch);
	place->writes += is_write(touch);
	return counts->sharing ? count_writer(counts, place, touch) : 0;
}

/* Sharing is false if two threads that write the line often have no byte of it in common. */
static bool is_shared(const struct line_counts *counts, struct place *place)
{
	uint64_t seen[MAX_COMPARED];
	size_t count = 0;

	for (uint32_t number = place->writers; number;) {
		const struct writer *writer = &counts->writers.at[number - 1];

		number = writer->next;
		if (writer->writes < counts->opts->min_writes)
			continue;
		for (size_t i = 0; i < count && i < MAX_COMPARED; i++)
			place->false_sharing |= !(seen[i] & writer->bytes);
		seen[count++ % MAX_COMPARED] = writer->bytes;
	}
	place->nr_writers = count;
	return place->false_sharing || (counts->opts->true_sharing && place->nr_writers > 1);
}

static int hottest_first(const void *one, const void *other)
{
	const struct place *a = one, *b = other;

	return compare_u64(b->handovers, a->handovers)			       ?:
		       compare_u64(b->reads + b->writes, a->reads + a->writes) ?:
		       compare_u64(a->space, b->space)			       ?:
		       compare_u64(a->address, b->address);
}

static int choose_rows(struct line_counts *counts, struct ptmod_locality *locality)
{
	size_t kept = 0;

	map_free(&counts->index);
	vec_for_each(place, &counts->places) {
		if (!counts->sharing || is_shared(counts, place))
			counts->places.at[kept++] = *place;
	}
	counts->places.len = kept;
	vec_sort(&counts->places, hottest_first);
	counts->places.len = min_u64(kept, counts->opts->limit);
	vec_for_each(place, &counts->places) {
		uint64_t *number = map_insert(&counts->index, place->space, place->address);
		struct ptmod_locality_row row = {
			.reads = place->reads,
			.writes = place->writes,
			.address = place->address,
			.pid = place->pid,
			.nr_writers = place->nr_writers,
			.handovers = place->handovers,
			.false_sharing = place->false_sharing,
		};

		if (!number || vec_push(&locality->rows, row))
			return -ENOMEM;
		*number = locality->rows.len;
	}
	return 0;
}

static int count_site(void *arg, const struct touch *touch)
{
	struct line_counts *counts = arg;
	const uint64_t *row = map_find(&counts->index, touch->space, touch->address);
	int32_t tid = counts->sharing ? touch->batch->context->tid : -1;
	const struct ptmod_reference *reference = touch->reference;
	struct ptmod_locality_site *site;
	uint64_t *number;
	int status;

	if (!row || (counts->sharing && !is_write(touch)))
		return 0;
	/* A mapping is far smaller than 2^40 bytes. */
	status = locality_insert(&counts->site_index, *row << 32 | (uint32_t)tid,
				 reference->ip << 24 ^ reference->mapping, &number);
	if (status)
		return status;
	if (!*number) {
		struct counted_site fresh = {
			{ .ip = reference->ip, .mapping = reference->mapping, .tid = tid },
			*row - 1,
		};

		if (vec_push(&counts->sites, fresh))
			return -ENOMEM;
		*number = counts->sites.len;
	}
	site = &counts->sites.at[*number - 1].site;
	site->references++;
	site->bytes |= counts->sharing ? touch->bytes : 0;
	return 0;
}

static int by_row(const void *one, const void *other)
{
	const struct counted_site *a = one, *b = other;

	return compare_u64(a->row, b->row)				   ?:
		       compare_u64(b->site.references, a->site.references) ?:
		       compare_u64(a->site.tid, b->site.tid)		   ?:
		       compare_u64(a->site.ip, b->site.ip);
}

static int keep_sites(struct line_counts *counts, struct ptmod_locality *locality)
{
	vec_sort(&counts->sites, by_row);
	vec_for_each(counted, &counts->sites) {
		if (vec_push(&locality->sites, counted->site))
			return -ENOMEM;
		locality->rows.at[counted->row].nr_sites++;
	}
	return 0;
}

int locality_of_places(struct ptmod_locality *locality, struct ptmod_error *err)
{
	struct line_counts counts = {
		.opts = &locality->opts,
		.sharing = locality->opts.report == PTMOD_LOCALITY_SHARING,
	};
	int status = locality_pass(locality, count_place, &counts, err);

	if (!status && choose_rows(&counts, locality))
		status = error_nomem(err);
	vec_free(&counts.places);
	vec_free(&counts.writers);
	if (!status && locality->rows.len)
		status = locality_pass(locality, count_site, &counts, err);
	if (!status && keep_sites(&counts, locality))
		status = error_nomem(err);
	map_free(&counts.index);
	map_free(&counts.site_index);
	vec_free(&counts.sites);
	return status;
}
