// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * A mirror's pages, and what the driver's events alone say about them; look.c reads the memory.
 *
 * Of two records for one byte, the one that starts later counts. So no record may start before an
 * earlier one for the same bytes, unless it is meant to end there.
 */
#include "capture/host.h"
#include "capture/text/mirror.h"
#include "util/search.h"

#define INT3 0xcc
/* From an INT3 to its event, with much to spare: 10 ms or so. */
#define TRAP_TICKS (1ull << 25)
/* A flip of up to this size is compared even where no store was seen, as DMA leaves no mark. */
#define SMALL_FLIP (4 * TEXT_PAGE_SIZE)

#define for_each_page_in(page, mirror, range)                                                 \
	for (struct text_page **at_ = (mirror)->pages.at + first_page(mirror, (range).start), \
			      *page;                                                          \
	     at_ < (mirror)->pages.at + (mirror)->pages.len &&                                \
	     (page = *at_)->address < (range).end;                                            \
	     at_++)

static size_t first_page(const struct mirror *mirror, uint64_t address)
{
	return partition_point(i, 0, mirror->pages.len,
			       mirror->pages.at[i]->address < (address & -TEXT_PAGE_SIZE));
}

uint32_t regions_flags(const struct regions *regions, uint64_t address)
{
	const struct region *all = regions->all.at;
	size_t index = partition_point(i, 0, regions->all.len, all[i].range.end <= address);

	return index < regions->all.len && all[index].range.start <= address ? all[index].flags : 0;
}

bool regions_hold(const struct regions *regions, uint64_t address)
{
	vec_for_each(region, &regions->all) {
		if (address >= region->range.start && address < region->range.end)
			return true;
	}
	return false;
}

void mirror_init(struct mirror *mirror, int32_t pid, struct text_output *output, uint64_t start_tsc,
		 uint64_t tsc)
{
	*mirror = (struct mirror){ .pid = pid,
				   .output = output,
				   .start_tsc = start_tsc,
				   .checked_tsc = max_u64(tsc, start_tsc),
				   .pages_fd = -1,
				   .memory_fd = -1 };
}

void mirror_fini(struct mirror *mirror)
{
	close_fd(&mirror->pages_fd);
	close_fd(&mirror->memory_fd);
	vec_for_each(page, &mirror->pages)
		free(*page);
	vec_free(&mirror->pages);
	vec_free(&mirror->regions.all);
	vec_free(&mirror->arenas.all);
	vec_free(&mirror->flips);
	vec_free(&mirror->calls);
	vec_free(&mirror->slots);
}

struct text_page *mirror_page(struct mirror *mirror, uint64_t address)
{
	size_t index = first_page(mirror, address);
	struct text_page *page;

	address &= -TEXT_PAGE_SIZE;
	if (index < mirror->pages.len && mirror->pages.at[index]->address == address)
		return mirror->pages.at[index];
	page = vec_reserve(&mirror->pages, 1) ? NULL : calloc(1, sizeof(*page));
	if (!page) {
		text_output_nomem(mirror->output);
		return NULL;
	}
	page->address = address;
	page->stale = true;
	memmove(mirror->pages.at + index + 1, mirror->pages.at + index,
		(mirror->pages.len++ - index) * sizeof(*mirror->pages.at));
	mirror->pages.at[index] = page;
	return page;
}

static void write_copy(struct mirror *mirror, struct sideband record)
{
	record.type = SIDEBAND_COPY;
	record.flags |= SIDEBAND_WATCHED;
	record.pid = mirror->pid;
	record.copy.since = max_u64(record.copy.since, mirror->start_tsc);
	/* Where the trace's time is coarse, no change is sudden: it may seem to come late. */
	record.tsc = max_u64(record.tsc, record.copy.since + !mirror->output->clock_ticks);
	text_output_record(mirror->output, &record);
	mirror->output->nr_copies++;
	mirror->output->copied_bytes += sizeof(record) + record.nr_bytes;
	mirror->recorded = true;
}

void mirror_record(struct mirror *mirror, struct text_range range, uint64_t since, uint64_t tsc,
		   const uint8_t *bytes)
{
	uint64_t size = range.end - range.start;

	write_copy(mirror, (struct sideband){ .tsc = tsc,
					      .copy = { range.start, size, since },
					      .bytes = bytes,
					      .nr_bytes = bytes ? size : 0 });
	for_each_page_in(page, mirror, range)
	{
		page->read_tsc = max_u64(page->read_tsc, since);
		page->known_from = max_u64(page->known_from, tsc);
	}
}

static void set_state(struct mirror *mirror, struct text_range range, enum page_state state)
{
	for_each_page_in(page, mirror, range)
	{
		page->state = state;
		page->stale = true;
	}
}

void mirror_lose(struct mirror *mirror, struct text_range range, uint64_t since)
{
	mirror_record(mirror, range, since, since, NULL);
	set_state(mirror, range, PAGE_UNKNOWN);
}

/* A page whose copy is younger than the fork may not be what the child got. */
void mirror_inherit(struct mirror *mirror, const struct mirror *parent)
{
	vec_for_each(region, &parent->regions.all) {
		if (vec_push(&mirror->regions.all, *region))
			text_output_nomem(mirror->output);
	}
	vec_for_each(arena, &parent->arenas.all) {
		if (vec_push(&mirror->arenas.all, *arena))
			text_output_nomem(mirror->output);
	}
	mirror->recorded = parent->recorded;
	mirror->due = true;
	vec_for_each(from, &parent->pages) {
		struct text_page *page = mirror_page(mirror, (*from)->address);

		if (!page)
			return;
		*page = **from;
		page->read_tsc = mirror->start_tsc;
		if (page->known_from > mirror->start_tsc)
			mirror_lose(mirror, page_range(page), mirror->start_tsc);
	}
}

bool mirror_needs_polling(const struct mirror *mirror)
{
	vec_for_each(region, &mirror->regions.all) {
		if (region->flags & (PTMOD_SCAN_WRITABLE | PTMOD_SCAN_UPROBES))
			return true;
	}
	return false;
}

static void mark_stale(struct mirror *mirror, struct text_range range)
{
	for_each_page_in(page, mirror, range) page->stale = true;
	mirror->due = true;
}

static void add_flip(struct mirror *mirror, struct text_range range, uint64_t tsc)
{
	if (vec_push(&mirror->flips, (struct flip){ range, tsc, 0 }))
		text_output_nomem(mirror->output);
	mirror->due = true;
}

static bool has_flip(const struct mirror *mirror, struct text_range range)
{
	vec_for_each(flip, &mirror->flips) {
		if (ranges_overlap(flip->range, range))
			return true;
	}
	return false;
}

static struct text_range intersection(struct text_range a, struct text_range b)
{
	return (struct text_range){ max_u64(a.start, b.start), min_u64(a.end, b.end) };
}

/* What was there can no longer be looked at. */
static void map_file(struct mirror *mirror, struct text_range range, uint64_t tsc)
{
	vec_for_each(region, &mirror->regions.all) {
		if (region->flags & PTMOD_SCAN_WRITABLE && ranges_overlap(region->range, range))
			mirror_lose(mirror, intersection(region->range, range),
				    mirror->checked_tsc);
	}
	for (size_t i = 0; i < mirror->flips.len;) {
		struct flip flip = mirror->flips.at[i];

		if (ranges_overlap(flip.range, range)) {
			mirror_lose(mirror, flip.range, flip.tsc);
			vec_remove(&mirror->flips, i);
		} else {
			i++;
		}
	}
	if (!mirror->recorded)
		return;
	write_copy(mirror,
		   (struct sideband){ .flags = SIDEBAND_AS_MAPPED,
				      .copy = { range.start, range.end - range.start, tsc } });
	set_state(mirror, range, PAGE_FRESH);
}

/*
 * What runs just after a call can have the time of a packet from just before its end. To unseal,
 * write and seal takes longer than that, so no code that ran before is as late.
 */
static uint64_t effect_time(const struct mirror *mirror, const struct ptmod_text_event *event)
{
	return max_u64(event->tsc - min_u64(event->tsc, mirror->output->clock_ticks),
		       mirror->checked_tsc);
}

static void write_bytes(struct mirror *mirror, const struct ptmod_text_event *event,
			struct text_range range, uint64_t began)
{
	uint64_t ended = effect_time(mirror, event);

	if (regions_flags(&mirror->regions, range.start) & PTMOD_SCAN_WRITABLE) {
		mark_stale(mirror, range);
		return;
	}
	if (!(event->flags & PTMOD_TEXT_BYTES) || has_flip(mirror, range)) {
		add_flip(mirror, range, began);
		add_flip(mirror, range, event->tsc);
		mark_stale(mirror, range);
		return;
	}
	mirror_record(mirror, range,
		      event->flags & PTMOD_TEXT_ALONE ? ended : min_u64(began, ended),
		      max_u64(began, ended), event->bytes);
	for_each_page_in(page, mirror, range)
	{
		struct text_range part = intersection(range, page_range(page));

		memcpy(page->bytes + (part.start - page->address),
		       event->bytes + (part.start - range.start), part.end - part.start);
	}
}

/* A slot is filled after its last user has left it, and before its next one runs. */
static void use_slot(struct mirror *mirror, const struct ptmod_text_event *event,
		     struct text_range range)
{
	struct uprobe_slot fresh = { .address = range.start }, *slot = NULL;

	vec_for_each(each, &mirror->slots) {
		if (each->address == range.start)
			slot = each;
	}
	if (!slot || memcmp(slot->bytes, event->bytes, event->length) != 0)
		mirror_record(mirror, range, slot ? slot->used_tsc : 0, 0,
			      event->flags & PTMOD_TEXT_BYTES ? event->bytes : NULL);
	if (!slot)
		slot = &fresh;
	slot->used_tsc = event->tsc;
	memcpy(slot->bytes, event->bytes, sizeof(slot->bytes));
	if (slot == &fresh && vec_push(&mirror->slots, fresh))
		text_output_nomem(mirror->output);
}

/* A uprobe that the recording lacks came at some unknown time, but this is its first hit. */
static void hit_breakpoint(struct mirror *mirror, struct text_range range, uint64_t tsc)
{
	struct text_page *page = mirror_page(mirror, range.start);
	uint64_t since = tsc - min_u64(tsc, TRAP_TICKS);
	const uint8_t *byte;

	if (!page)
		return;
	byte = &page->bytes[range.start - page->address];
	if (page->read_tsc < tsc)
		since = max_u64(since, page->read_tsc);
	if (page->state == PAGE_COPIED && *byte == INT3) {
		if (page->known_from > tsc)
			mirror_record(mirror, range, since, page->known_from, byte);
		return;
	}
	mirror_lose(mirror, range, since);
	mirror->due = true;
}

/* Returns when the caller's call began, or @tsc if that is not known. */
static uint64_t end_call(struct mirror *mirror, const struct ptmod_text_event *event,
			 struct text_range range)
{
	for (size_t i = 0; i < mirror->calls.len; i++) {
		struct flip call = mirror->calls.at[i];

		if (call.caller != event->caller)
			continue;
		/* A long write comes in pieces. */
		if (!(event->flags & PTMOD_TEXT_BYTES) || range.end >= call.range.end)
			vec_remove(&mirror->calls, i);
		return call.tsc;
	}
	return event->tsc;
}

void mirror_apply(struct mirror *mirror, const struct ptmod_text_event *event)
{
	struct text_range range = { event->address,
				    event->address + min_u64(event->length, ~event->address) };
	uint64_t began = end_call(mirror, event, range);
	uint64_t ended = effect_time(mirror, event);

	if (!event->length)
		return;
	switch (event->type) {
	case PTMOD_TEXT_BEGIN:
		if (vec_push(&mirror->calls, (struct flip){ range, event->tsc, event->caller }))
			text_output_nomem(mirror->output);
		break;
	case PTMOD_TEXT_MAPPED:
		if (event->flags & PTMOD_TEXT_FILE) {
			map_file(mirror, range, ended);
			break;
		}
		add_flip(mirror, range, ended);
		if (event->length <= SMALL_FLIP)
			mark_stale(mirror, range);
		break;
	case PTMOD_TEXT_WRITTEN:
		write_bytes(mirror, event, range, began);
		break;
	case PTMOD_TEXT_BREAKPOINT:
		if ((range.start & -TEXT_PAGE_SIZE) != mirror->slots_page) {
			hit_breakpoint(mirror, range, event->tsc);
			break;
		}
		fallthrough;
	case PTMOD_TEXT_STEPPED:
		use_slot(mirror, event, range);
		break;
	default:
		break;
	}
}
