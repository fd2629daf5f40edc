// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * A look scans the pages, reads those that may differ, and scans again, since the process runs on.
 *
 * A writable byte that differs is unknown from the look before to this one. So is all of a page
 * that was written and shows no change. A sealed page has been as it is since its last flip, unless
 * another has begun by the end of the read.
 */
#include <fcntl.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "capture/proc.h"
#include "capture/host.h"
#include "capture/text/look.h"

/* Fewer equal bytes than this between two changes are taken for chance. */
#define MIN_UNCHANGED 16

struct reading {
	uint64_t before_tsc, after_tsc;
	bool failed;
	bool written, expected; /* of the page, as it was read */
	uint8_t bytes[TEXT_PAGE_SIZE];
};

struct look {
	struct mirror *mirror;
	struct looker *looker;
	struct regions now, later; /* before the reads, and after them */
	bool thorough;
};

struct flips {
	size_t count;
	uint64_t first, last;
};

/* The pid may have come to name another address space before it is opened. */
static bool open_process(struct mirror *mirror, const struct looker *looker)
{
	struct ptmod_open_pages request = { sizeof(request), mirror->pid };
	char path[32];

	snprintf(path, sizeof(path), "/proc/%d/mem", proc_live_thread(mirror->pid));
	mirror->pages_fd = ioctl(looker->log_fd, PTMOD_IOC_OPEN_PAGES, &request);
	if (mirror->pages_fd < 0)
		return false;
	mirror->memory_fd = open(path, O_RDONLY | O_CLOEXEC);
	looker->ops->refresh(looker->arg);
	return !looker->ops->is_ahead(looker->arg, mirror->pid, (struct text_range){ 0 });
}

static void take_entry(struct mirror *mirror, struct regions *regions,
		       const struct ptmod_scan_entry *entry)
{
	struct region region = { { entry->address, entry->value }, entry->flags };
	struct text_page *page;

	if (entry->flags & PTMOD_SCAN_MAPPING) {
		/* A scan that goes on in the middle of a mapping names it again. */
		if (regions->all.len)
			region.range.start =
				max_u64(region.range.start,
					regions->all.at[regions->all.len - 1].range.end);
		if (region.range.start < region.range.end && vec_push(&regions->all, region))
			text_output_nomem(mirror->output);
		return;
	}
	if (regions_hold(&mirror->arenas, entry->address))
		return;
	page = mirror_page(mirror, entry->address);
	if (!page)
		return;
	page->listed = true;
	/* A store that a read in hand may have caught need not show at the next. */
	if (entry->flags & PTMOD_SCAN_WRITTEN && !page->reading)
		page->written = true;
	if (entry->flags || page->frame != entry->value)
		page->stale = true;
	page->frame = entry->value;
}

static bool scan(struct look *look, struct regions *regions)
{
	struct ptmod_scan request = { sizeof(request),
				      .entries = (uintptr_t)look->looker->entries };

	do {
		request.nr_entries = ARRAY_SIZE(look->looker->entries);
		if (ioctl(look->mirror->pages_fd, PTMOD_IOC_SCAN, &request))
			return false;
		for (size_t i = 0; i < request.nr_entries; i++)
			take_entry(look->mirror, regions, &look->looker->entries[i]);
	} while (request.address);
	return true;
}

/* What of @range is no longer executable has been so for an unknown time. */
static void lose_uncovered(struct look *look, struct text_range range, uint64_t since)
{
	vec_for_each(region, &look->now.all) {
		if (!ranges_overlap(region->range, range))
			continue;
		if (range.start < region->range.start)
			mirror_lose(look->mirror,
				    (struct text_range){ range.start, region->range.start }, since);
		range.start = region->range.end;
	}
	if (range.start < range.end)
		mirror_lose(look->mirror, range, since);
}

static void lose_vanished(struct look *look)
{
	struct mirror *mirror = look->mirror;

	vec_for_each(region, &mirror->regions.all) {
		if (region->flags & PTMOD_SCAN_WRITABLE)
			lose_uncovered(look, region->range, mirror->checked_tsc);
	}
	vec_for_each(flip, &mirror->flips)
		lose_uncovered(look, flip->range, flip->tsc);
}

static struct flips flips_of(const struct mirror *mirror, const struct text_page *page)
{
	struct flips flips = { 0 };

	vec_for_each(flip, &mirror->flips) {
		if (!ranges_overlap(flip->range, page_range(page)))
			continue;
		flips.first = flips.count++ ? min_u64(flips.first, flip->tsc) : flip->tsc;
		flips.last = max_u64(flips.last, flip->tsc);
	}
	return flips;
}

static bool was_writable(const struct mirror *mirror, const struct text_page *page)
{
	return regions_flags(&mirror->regions, page->address) & PTMOD_SCAN_WRITABLE;
}

/* The earliest time at which the page may have changed. */
static uint64_t doubt_begins(const struct mirror *mirror, const struct text_page *page,
			     struct flips flips)
{
	return flips.count && !was_writable(mirror, page) ? flips.first : mirror->checked_tsc;
}

static bool needs_reading(struct look *look, struct text_page *page)
{
	struct mirror *mirror = look->mirror;
	uint32_t flags = regions_flags(&look->now, page->address);

	if (!flags || flags & PTMOD_SCAN_OPAQUE)
		return false;
	if (!page->listed && !(flags & PTMOD_SCAN_FILE)) {
		if (page->state == PAGE_COPIED)
			mirror_lose(mirror, page_range(page),
				    doubt_begins(mirror, page, flips_of(mirror, page)));
		return false;
	}
	if (!page->listed && page->state == PAGE_FRESH)
		return false;
	if (!page->listed && page->frame) {
		page->frame = 0;
		page->stale = true;
	}
	/* Nothing tells when a uprobe is taken out. */
	if (look->thorough || (flags & PTMOD_SCAN_UPROBES && flags & PTMOD_SCAN_FILE))
		return true;
	return page->stale;
}

static void read_page(struct mirror *mirror, struct text_page *page)
{
	struct reading *reading = malloc(sizeof(*reading));

	if (!reading) {
		text_output_nomem(mirror->output);
		return;
	}
	reading->written = page->written;
	reading->expected = page->stale;
	reading->before_tsc = host_tsc();
	reading->failed = pread(mirror->memory_fd, reading->bytes, TEXT_PAGE_SIZE,
				(off_t)page->address) != TEXT_PAGE_SIZE;
	reading->after_tsc = host_tsc();
	page->reading = reading;
	page->written = false;
	page->stale = false;
}

static size_t next_difference(const uint8_t *a, const uint8_t *b, size_t at)
{
	while (at + 8 <= TEXT_PAGE_SIZE && load_le(a + at, 8) == load_le(b + at, 8))
		at += 8;
	while (at < TEXT_PAGE_SIZE && a[at] == b[at])
		at++;
	return at;
}

/* Returns whether there were any. */
static bool record_differences(struct mirror *mirror, const struct text_page *page, uint64_t since,
			       uint64_t tsc)
{
	const uint8_t *now = page->reading->bytes;
	size_t next = next_difference(page->bytes, now, 0);
	bool any = next < TEXT_PAGE_SIZE;

	while (next < TEXT_PAGE_SIZE) {
		size_t start = next, end;

		do {
			end = next + 1;
			next = next_difference(page->bytes, now, end);
		} while (next < TEXT_PAGE_SIZE && next - end < MIN_UNCHANGED);
		mirror_record(mirror,
			      (struct text_range){ page->address + start, page->address + end },
			      since, tsc, now + start);
	}
	return any;
}

static bool is_blank(const uint8_t *bytes)
{
	static const uint8_t zeros[TEXT_PAGE_SIZE];

	return !memcmp(bytes, zeros, sizeof(zeros));
}

/* Whether a page that was sealed at the first scan stayed so, and had no other change. */
static bool stayed_sealed(const struct look *look, const struct text_page *page)
{
	uint32_t flags = regions_flags(&look->later, page->address);

	vec_for_each(call, &look->mirror->calls) {
		if (ranges_overlap(call->range, page_range(page)))
			return false;
	}
	return flags && !(flags & PTMOD_SCAN_WRITABLE) &&
	       !look->looker->ops->is_ahead(look->looker->arg, look->mirror->pid, page_range(page));
}

static void record_page(struct look *look, struct text_page *page)
{
	struct mirror *mirror = look->mirror;
	const struct reading *reading = page->reading;
	uint32_t flags = regions_flags(&look->now, page->address);
	bool sealed = !(flags & PTMOD_SCAN_WRITABLE), bracket = was_writable(mirror, page);
	struct flips flips = flips_of(mirror, page);
	uint64_t since = doubt_begins(mirror, page, flips), tsc = reading->after_tsc;
	bool whole = page->state != PAGE_COPIED;

	if (reading->failed || (sealed && !stayed_sealed(look, page))) {
		if (page->state != PAGE_UNKNOWN &&
		    (flips.count || bracket || !sealed || (whole && mirror->memory_fd < 0)))
			mirror_lose(mirror, page_range(page), since);
		page->stale = mirror->memory_fd >= 0;
		return;
	}
	if (sealed && flips.count) {
		tsc = flips.last;
		whole |= flips.count > 1 && reading->expected;
	} else if (sealed && !bracket && whole && !mirror->unexplained) {
		/* Whatever made it differ from its file is in the recording already. */
		since = tsc = reading->before_tsc;
	}
	if (!whole && (!reading->expected || (sealed && !bracket && !flips.count)))
		since = min_u64(since, page->read_tsc);

	if (!whole && !record_differences(mirror, page, since, tsc))
		whole = reading->written && (bracket || !sealed);
	else if (page->state != PAGE_COPIED && !(flags & PTMOD_SCAN_FILE) &&
		 is_blank(reading->bytes))
		return;
	if (whole)
		mirror_record(mirror, page_range(page), since, tsc, reading->bytes);
	memcpy(page->bytes, reading->bytes, TEXT_PAGE_SIZE);
	page->state = PAGE_COPIED;
	page->read_tsc = max_u64(page->read_tsc, reading->before_tsc);
}

static void compare_pages(struct look *look)
{
	struct mirror *mirror = look->mirror;
	bool any = false;

	vec_for_each(page, &mirror->pages) {
		if (needs_reading(look, *page))
			read_page(mirror, *page);
		any |= (*page)->reading != NULL;
	}
	if (!any)
		return;
	scan(look, &look->later);
	look->looker->ops->refresh(look->looker->arg);
	vec_for_each(page, &mirror->pages) {
		if (!(*page)->reading)
			continue;
		record_page(look, *page);
		free((*page)->reading);
		(*page)->reading = NULL;
	}
}

/* A page that the recording has no bytes of need not be remembered while it is not there. */
static void drop_pages(struct mirror *mirror, const struct regions *regions)
{
	size_t kept = 0;

	vec_for_each(each, &mirror->pages) {
		struct text_page *page = *each;

		if (page->listed || page->state == PAGE_COPIED ||
		    (page->state == PAGE_UNKNOWN &&
		     regions_flags(regions, page->address) & PTMOD_SCAN_FILE))
			mirror->pages.at[kept++] = page;
		else
			free(page);
	}
	mirror->pages.len = kept;
}

void mirror_look(struct mirror *mirror, struct looker *looker, uint64_t tsc, bool thorough)
{
	struct look look = { mirror, looker, .thorough = thorough };

	vec_for_each(page, &mirror->pages)
		(*page)->listed = false;
	if (!mirror->gone_tsc &&
	    !((mirror->pages_fd >= 0 || open_process(mirror, looker)) && scan(&look, &look.now))) {
		mirror->gone_tsc = host_tsc();
		look.now.all.len = 0;
	}
	lose_vanished(&look);
	compare_pages(&look);
	drop_pages(mirror, &look.now);

	vec_free(&look.later.all);
	vec_free(&mirror->regions.all);
	mirror->regions = look.now;
	mirror->flips.len = 0;
	mirror->checked_tsc = max_u64(mirror->checked_tsc, tsc);
	mirror->due = false;
	mirror->unexplained = false;
}
